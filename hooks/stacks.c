/* Native stacks, as records show them. */
#include "stacks.h"
#include "audit/audit.h"

#define FAULT_FRAMES_RECORDED 96
#ifdef __x86_64__
#define IS_X86 true
#else
#define IS_X86 false
#endif

int register_by_encoding(int encoding) {
  static const u8 BY_ENCODING[] = {RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15};
  return BY_ENCODING[encoding];
}

/*
 * Adds "native": [address, ...], innermost first. Those are return addresses, except at the depths that "interrupted"
 * lists, where a signal stopped the code. Returns the second address, or 0.
 */
uptr record_walk(Record *record, StackWalk *walk, int limit) {
  u8 interruptions[8];
  int interruption_count = 0, depth = 0;
  uptr second = 0;
  record_open(record, "native", '[');
  do {
    record_number(record, NULL, walk->registers[RIP]);
    if (depth == 1) second = walk->registers[RIP];
    if (walk->was_interrupted && interruption_count < COUNT(interruptions)) interruptions[interruption_count++] = depth;
  } while (++depth < limit && walk_step(walk));
  record_close(record, ']');
  if (!interruption_count) return second;
  record_open(record, "interrupted", '[');
  for (int index = 0; index < interruption_count; index++) record_number(record, NULL, interruptions[index]);
  record_close(record, ']');
  return second;
}

/* Where a call to `address` ends up, if that is a stub which jumps through the table of imports. */
static uptr follow_import_stub(uptr address) {
  u8 code[16];
  if (!platform_read(address, code, sizeof code)) return address;
  int at = *(u32 *)code == ENDBR64 ? 4 : 0;
  at += code[at] == 0xf2;
  return code[at] == 0xff && code[at + 1] == 0x25 ? read_pointer(address + at + 6 + *(int *)(code + at + 2)) : address;
}

/* What the instruction before `return_address` called, or 0. A register may have changed since. */
static uptr called_address(uptr return_address, const uptr *registers) {
  u8 code[6];
  if (!platform_read(return_address - sizeof code, code, sizeof code)) return 0;
  if (code[4] == 0xff && (code[5] & 0xf8) == 0xd0)
    return registers[register_by_encoding((code[5] & 7) + 8 * (code[3] == 0x41))];
  if (code[3] == 0xff && code[4] == 0x55)
    return read_pointer(registers[RBP] + (signed char)code[5]); /* as libffi does */
  uptr relative = return_address + *(int *)(code + 2);
  if (code[0] == 0xff && code[1] == 0x15) return read_pointer(relative);
  return code[1] == 0xe8 ? follow_import_stub(relative) : 0;
}

/*
 * Also adds "callee": where that is not the faulting function, it left by a tail call, and has no frame. And
 * "variable", the stale global that the call was made through.
 */
void record_fault_stack(Record *record, const uptr registers[REGISTER_COUNT]) {
  StackWalk walk;
  bytes_copy(walk.registers, registers, sizeof walk.registers);
  walk_begin(&walk, record->scratch, true, true);
  uptr return_address = record_walk(record, &walk, FAULT_FRAMES_RECORDED);
  if (!IS_X86) return; /* the rest decodes its instructions */
  uptr callee = called_address(return_address, registers);
  if (callee == registers[RIP] || library_at(callee)) record_number(record, "callee", callee);
  uptr variable = variable_read_by(callee, CODE_SEARCHED, registers[RIP]);
  if (!variable) variable = variable_read_by(return_address - CODE_SEARCHED, CODE_SEARCHED, registers[RIP]);
  if (variable) record_number(record, "variable", variable);
}

void record_caller(Record *record, uptr caller) {
  record_open(record, "native", '[');
  record_number(record, NULL, caller);
  record_close(record, ']');
}
