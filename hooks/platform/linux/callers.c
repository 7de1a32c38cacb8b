/* Starts the walk of a stack from a signal or from a probe. */
#include "linux.h"

void registers_at_signal(uptr registers[REGISTER_COUNT], const SignalContext *at) {
  uptr in_order[REGISTER_COUNT] = {at->rax, at->rdx, at->rcx, at->rbx, at->rsi, at->rdi, at->rbp, at->rsp, at->r8,
                                   at->r9,  at->r10, at->r11, at->r12, at->r13, at->r14, at->r15, at->rip};
  bytes_copy(registers, in_order, sizeof in_order);
}

void record_signal_stack(Record *record, const SignalContext *at) {
  uptr registers[REGISTER_COUNT];
  registers_at_signal(registers, at);
  record_fault_stack(record, registers);
}

void record_callers(Record *record, const Call *call) {
  StackWalk walk;
  for (int number = 0; number < RIP; number++) walk.registers[number] = call->registers[number];
  walk.registers[RIP] = call->return_address;
  walk.registers[RSP] = (uptr)(&call->return_address + 1);
  walk_begin(&walk, record->scratch, false, false);
  record_walk(record, &walk, CALLERS_RECORDED);
}

/* From a frame of the recorder's own, which is left out. */
void record_callers_from(Record *record, const uptr registers[REGISTER_COUNT]) {
  StackWalk walk;
  bytes_copy(walk.registers, registers, sizeof walk.registers);
  walk_begin(&walk, record->scratch, false, false);
  if (walk_step(&walk)) record_walk(record, &walk, CALLERS_RECORDED);
}
