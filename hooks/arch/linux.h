/* What the Linux recorder needs to know of a processor. arch.h has the checklist of a port. */
#ifndef LIBTRACE_ARCH_LINUX_H
#define LIBTRACE_ARCH_LINUX_H

#include "arch.h"

/*
 * Besides the inline functions below, abi.h defines:
 *
 *   SYS_*            the numbers of the system calls, of which only those are used that every processor has
 *   FileStatus       the kernel's struct stat, with `device`, `inode`, `size` and `modified`
 *   SignalContext    the kernel's ucontext
 *   Call             a call, stopped at the function's first instruction, as probes.ts builds it on the stack. Once the
 *                    probe has returned, the call goes on at its `destination`. The return address never changes.
 *   ELF_MACHINE      as in an ELF header
 *   JUMP_SIZE        of the jump that leads into a probe, and JUMP_REACH, how far that may go
 *   WRITING_UNGUARDS_CODE   whether a page of code loses a guard against attacks once it has been writable
 *   CodeUnit         the integer whose one store puts that jump in
 *   CALL_PUSHES      the bytes that a call puts on the stack: 0 where the return address stays in a register
 *   THUNK_SIZE       of what thunk_write writes
 *
 * stubs.c exports these labels, which capture/linux/attach/ copies into a process:
 *
 *   libtrace_stub_system_call, _call, _waiting, _end    for borrowed_thread.py
 *   libtrace_transfer, _returned, _end                  for transfers.py
 *
 * The compiler also needs memcpy and memset.
 */
#if defined(__x86_64__)
#include "x86_64/linux/abi.h"
#elif defined(__aarch64__)
#include "arm64/linux/abi.h"
#else
#error "hooks/arch has no Linux part for this processor"
#endif

/* Returns the kernel's result, which is -errno on failure. The program's errno is never touched. */
static inline i64 system_call(i64 number, uptr first, uptr second, uptr third, uptr fourth, uptr fifth, uptr sixth);
static inline uptr thread_pointer(void); /* DTV_OFFSET goes with it */
uptr thread_handle(void);                /* its pthread_t */

/* Calls. Arguments are integers or pointers, and count from 0. */
static inline uptr call_argument(const Call *call, int index);
static inline void call_set_argument(Call *call, int index, uptr value); /* one of the first six */
static inline uptr call_return_address(const Call *call);
static inline uptr call_stack_pointer(const Call *call);
void call_return(Call *call, i64 result); /* skips the probed function */

/*
 * A lighter way in than a probe, for a function that is called very often. It saves no register: `function` gets the
 * call's first sixteen arguments, then the Wrapper itself and the return address, and calls `original`.
 */
typedef struct {
  uptr function, original;
} Wrapper;
void enter_wrapper(void) __attribute__((visibility("hidden"))); /* where probes.ts sends such a call */

/* A word of memory, or 0 where that faults: the handler skips the load. The thread must not have SIGSEGV blocked. */
static inline uptr peek(uptr address);
bool skip_failed_peek(SignalContext *at);

/* Registers. */
static inline uptr register_argument(const uptr *registers, int index);    /* at a function's start; the first six */
static inline uptr system_call_argument(const uptr *registers, int index); /* of a thread that is in one */
static inline void registers_here(uptr *registers);          /* enough to unwind the function that calls this */
void registers_of_caller(uptr *registers, const Call *call); /* as they will be once the call has returned */
void registers_enter(uptr *registers, const Call *call, uptr function); /* as if the signal's call had gone there */

/* Signals. */
void registers_at_signal(uptr *registers, const SignalContext *at);
static inline bool fault_is_write(const SignalContext *at);
static inline bool fault_is_fetch(const SignalContext *at);
void return_from_signal(void) __attribute__((visibility("hidden"))); /* a restorer, for rt_sigaction */

/* Frames that the unwind tables do not explain. */
uptr fresh_return_address(const uptr *registers); /* of a function that was called and has not run yet, or 0 */
void leave_fresh_call(uptr *registers);           /* steps to that function's caller */
uptr spent_return_slot(const uptr *registers);    /* where a return to these took its address from, or 0 */
bool came_by_return(const uptr *registers);       /* to an instruction that could not be fetched */
bool is_bare_signal_return(uptr address);         /* a handler returns there, and no table describes it */
bool leave_signal_frame(uptr *registers);         /* steps from there to the code that was interrupted */
/* The least that a frame pointer can be, by the prologue and by the lowest saved register's offset from the CFA. */
uptr lowest_frame_pointer(const uptr *registers, uptr function, i64 lowest_saved);

/* Instructions. */
bool follows_call(uptr address);
bool is_at_system_call(uptr pc);                            /* just before one, or just after */
bool is_near_spin_hint(uptr pc);                            /* in a loop that only waits */
uptr jump_address_of(uptr function);                        /* where a probe's jump goes: behind any landing pad */
static inline u64 jump_aimed(u64 jump, uptr from, uptr to); /* completes the one that probes.ts has written */
/* The address that is computed by the start of these `size` bytes, a copy of those at `code`; or 0. */
uptr address_taken_by(const u8 *bytes, uptr size, uptr code);
static inline void code_was_written(uptr address, uptr size); /* for the instruction cache */

/* A thunk jumps to the entry that `*entry` holds, with the arguments untouched. That one's probe can ask for the id. */
void thunk_write(u8 *thunk, u32 id, const uptr *entry);
static inline uptr call_thunk_id(const Call *call);

/* glibc disguises the function pointers that it keeps. */
uptr libc_pointer_disguise(uptr pointer);
uptr libc_pointer_reveal(uptr disguised);

#endif
