/* Records where a thread is, when the host takes the run to be hung. The thread does this itself. */
#include "linux.h"

#define THREAD_FRAMES_RECORDED 96
#define STACK_REQUEST 0x6c69627472616365 /* as in capture/linux/stalls.py */

/* The call's number is gone by now, but its arguments are not. */
static bool waits_on_futex(const uptr *registers) {
  enum { SYSCALL_INSTRUCTION = 0x050f, OPERATION = 0x7f, WAIT = 0, WAIT_BITSET = 9 };
  u16 code[2];
  u32 word, operation = registers[RSI];
  if (!platform_read(registers[RIP] - 2, code, sizeof code)) return false;
  return (code[0] == SYSCALL_INSTRUCTION || code[1] == SYSCALL_INSTRUCTION) && operation < 0x200 &&
         ((operation & OPERATION) == WAIT || (operation & OPERATION) == WAIT_BITSET) &&
         platform_read(registers[RDI], &word, sizeof word) && word == (u32)registers[RDX];
}

/* A join waits on a word that holds the other thread's id. A contended mutex holds 2, and its owner two words on. */
static uptr awaited_thread(uptr futex) {
  enum { CONTENDED = 2 };
  u32 words[3];
  if (!platform_read(futex, words, sizeof words)) return 0;
  int thread = words[0] == CONTENDED ? words[2] : words[0];
  return thread > CONTENDED && thread != (int)platform_thread() && thread_is_alive(thread) ? thread : 0;
}

/* A loop that only waits has a `pause` in it, and is a few instructions long. */
static bool is_near_pause(uptr pc) {
  u8 code[48];
  if (!platform_read(pc - sizeof code / 2, code, sizeof code)) return false;
  for (uptr at = 0; at + 1 < sizeof code; at++)
    if (code[at] == 0xf3 && code[at + 1] == 0x90) return true;
  return false;
}

void record_thread(const uptr registers[REGISTER_COUNT]) {
  Record record;
  StackWalk walk;
  if (!record_begin(&record, "thread")) return;
  if (waits_on_futex(registers)) {
    uptr awaited = awaited_thread(registers[RDI]);
    record_number(&record, "lock", registers[RDI]);
    if (awaited) record_number(&record, "waits_for", awaited);
  } else record_flag(&record, "spins", is_near_pause(registers[RIP]));
  bytes_copy(walk.registers, registers, sizeof walk.registers);
  walk_begin(&walk, record.scratch, true, true);
  record_walk(&record, &walk, THREAD_FRAMES_RECORDED);
  record_python_stack(&record);
  record_end(&record);
}

/* Where ptrace is forbidden, a host that is about to kill the process asks with a signal. */
bool is_stack_request(const SignalInfo *info) {
  enum { SI_QUEUE = -1 };
  return info->code == SI_QUEUE && info->source.queued.value == STACK_REQUEST;
}

/* It never returns: the thread would see its wait interrupted, and the others would move on. */
void answer_stack_request(const SignalContext *at) {
  uptr registers[REGISTER_COUNT];
  registers_at_signal(registers, at);
  record_thread(registers);
  for (;;) sleep_microseconds(500000);
}
