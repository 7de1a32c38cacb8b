/*
 * What the recorder needs to know of a processor. Outside this folder and the Windows back end, nothing names a
 * register, a system call's number or an instruction; scripts/check-arch holds that for the registers.
 *
 * A port adds a folder NAME, as platform.machine() spells it (but arm64 for aarch64), with:
 *
 *   registers.h         the constants listed below; it is chosen in this file
 *   instructions.c      the functions of this file, within an #ifdef: macOS builds one list of files for two processors
 *   darwin.h            for macOS: what arch/darwin.h lists
 *   linux/abi.h, *.c    for Linux: what arch/linux.h lists
 *   linux/stubs.c       the code that a borrowed thread runs, under the labels that arch/linux.h lists
 *   linux/probes.ts     a ProbeWriter, given to serveProbeRequests of platform/linux/probe_requests.ts
 *   linux/processor.py  the host's side: a PROCESSOR, as capture/linux/registers.py defines it
 *   linux/cflags        the compiler's flags that keep the recorder out of the vector registers
 *
 * hatch_build.py builds the Linux recorder on any machine that has a folder NAME/linux; add it to scripts/check-c.
 *
 * The common code takes these for granted, so a port must check them:
 *
 *   - Words have 64 bits and are little-endian, and the stack grows down.
 *   - A frame pointer points to its caller's, and the return address lies behind that.
 *   - The word at a call's stack pointer stays as it is until the call returns (runtimes/calls.c).
 *   - Threads see each other's memory in order only as far as ordering.h says.
 *   - One store puts a probe's jump in (platform/linux/probes.c).
 */
#ifndef LIBTRACE_ARCH_H
#define LIBTRACE_ARCH_H

#include "../types.h"

/*
 * A thread's registers are an array of REGISTER_COUNT words, in DWARF's order. These index it:
 *
 *   REGISTER_PC, REGISTER_SP, REGISTER_FP   the program counter, the stack pointer and the frame pointer
 *   REGISTER_RETURN                         the column in which unwind tables keep the return address
 *
 * DECODES_CALLS is whether called_address and operand_address are more than placeholders.
 */
#if defined(__x86_64__)
#include "x86_64/registers.h"
#elif defined(__aarch64__)
#include "arm64/registers.h"
#else
#error "hooks/arch has no folder for this processor"
#endif

/* Without the signature that a return address may carry. */
static inline uptr plain_address(uptr address);

/* What the instruction before `return_address` called, or 0. A register may have changed since. */
uptr called_address(uptr return_address, const uptr *registers);

/* The memory that an instruction would refer to if it ended with these `size` bytes, a copy of those at `code`; or 0.
 */
uptr operand_address(const u8 *bytes, uptr size, uptr code);

#endif
