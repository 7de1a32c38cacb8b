/* Walks a stack by its frame pointers, which Apple's conventions require on both architectures. */
#include "darwin.h"

#define ADDRESS_BITS ((1ull << 47) - 1) /* above them, the system's libraries sign their return addresses */

#ifdef __x86_64__
typedef x86_thread_state64_t ThreadState;
enum { STATE_KIND = x86_THREAD_STATE64, STATE_WORDS = x86_THREAD_STATE64_COUNT };

void registers_from_state(uptr registers[REGISTER_COUNT], const void *from) {
  const ThreadState *at = from;
  uptr in_order[REGISTER_COUNT] = {at->__rax, at->__rdx, at->__rcx, at->__rbx, at->__rsi, at->__rdi,
                                   at->__rbp, at->__rsp, at->__r8,  at->__r9,  at->__r10, at->__r11,
                                   at->__r12, at->__r13, at->__r14, at->__r15, at->__rip};
  bytes_copy(registers, in_order, sizeof in_order);
}

/* Where a function that has made no frame would return to. */
static uptr return_address_of_leaf(const uptr *registers) { return read_pointer(registers[RSP]); }

static bool follows_a_call(uptr address) {
  u8 code[8];
  if (!platform_read(address - sizeof code, code, sizeof code)) return false;
  for (int at = 1; at < 7; at++)
    if (code[at] == 0xff && (code[at + 1] & 0x38) == 0x10) return true;
  return code[3] == 0xe8;
}

static bool may_be_in_leaf(const uptr *registers, uptr leaf_return) {
  (void)registers;
  return follows_a_call(leaf_return);
}
#else
typedef arm_thread_state64_t ThreadState;
enum { STATE_KIND = ARM_THREAD_STATE64, STATE_WORDS = ARM_THREAD_STATE64_COUNT };

void registers_from_state(uptr registers[REGISTER_COUNT], const void *from) {
  const ThreadState *at = from;
  registers[RIP] = arm_thread_state64_get_pc(*at) & ADDRESS_BITS;
  registers[RSP] = arm_thread_state64_get_sp(*at);
  registers[RBP] = arm_thread_state64_get_fp(*at);
  registers[LINK_REGISTER] = arm_thread_state64_get_lr(*at);
}

static uptr return_address_of_leaf(const uptr *registers) { return registers[LINK_REGISTER] & ADDRESS_BITS; }

/* In a function that has made a frame, the register holds that frame's own return address, or one into the function. */
static bool may_be_in_leaf(const uptr *registers, uptr leaf_return) {
  bool is_saved = leaf_return == (read_pointer(registers[RBP] + 8) & ADDRESS_BITS);
  return !is_saved && library_at(leaf_return) != library_at(registers[RIP]);
}
#endif

/* Of a thread that is suspended. */
bool thread_registers(mach_port_t thread, uptr registers[REGISTER_COUNT]) {
  ThreadState state;
  mach_msg_type_number_t count = STATE_WORDS;
  if (thread_get_state(thread, STATE_KIND, (thread_state_t)&state, &count) != KERN_SUCCESS) return false;
  registers_from_state(registers, &state);
  return true;
}

void walk_begin(StackWalk *walk, u8 *scratch, bool was_interrupted, bool after_fault) {
  (void)after_fault;
  walk->unwinder = scratch;
  walk->was_interrupted = was_interrupted;
  walk->reached_end = false;
}

static bool step_once(StackWalk *walk) {
  uptr *registers = walk->registers, frame[2];
  uptr leaf_return = walk->was_interrupted ? return_address_of_leaf(registers) : 0;
  walk->was_interrupted = false;
  if (library_at(leaf_return) && may_be_in_leaf(registers, leaf_return)) {
    registers[RIP] = leaf_return;
    return true;
  }
  if (registers[RBP] < registers[RSP] || !platform_read(registers[RBP], frame, sizeof frame)) return false;
  registers[RSP] = registers[RBP] + sizeof frame;
  registers[RBP] = frame[0];
  registers[RIP] = frame[1] & ADDRESS_BITS;
  walk->reached_end = !registers[RIP];
  return !walk->reached_end;
}

/* The program's stacks are shown without the recorder. */
bool walk_step(StackWalk *walk) {
  bool has_caller;
  do has_caller = step_once(walk);
  while (has_caller && is_in_recorder(walk->registers[RIP]));
  return has_caller;
}

void record_callers(Record *record) {
  StackWalk walk;
  walk.registers[RSP] = walk.registers[RBP] = (uptr)__builtin_frame_address(0);
  walk_begin(&walk, record->scratch, false, false);
  if (walk_step(&walk)) record_walk(record, &walk, CALLERS_RECORDED);
}
