/*
 * Finds the threads that run in an audited library or will return into it. None is stopped or signalled, which would
 * interrupt its system call: the kernel tells where a sleeping one is, and a running one is known by its start routine.
 */
#include "audit.h"

#define STARTED_CAPACITY 4096
#define THREAD_FRAMES_WALKED 512
#define LISTING_SIZE 4096
#define TASK_FILE_SIZE 1024

typedef struct {
  volatile uptr routine; /* 0 in a free slot */
  uptr argument;
  volatile uptr thread; /* 0 until it runs */
} StartedThread;

typedef struct {
  StartedThread *slots;
  volatile uptr count;
  uptr last_routine;
} StartedThreads;
static StartedThreads started_threads;
uptr thread_routine_entry;

void threads_start(void) {
  if (!started_threads.slots) started_threads.slots = platform_reserve(STARTED_CAPACITY * sizeof(StartedThread));
  started_threads.last_routine = 0;
}

bool thread_is_alive(uptr thread) { return SYSCALL(SYS_TGKILL, SYSCALL(SYS_GETPID), thread, 0) != -ESRCH; }

static StartedThread *take_started_slot(uptr routine) {
  for (uptr index = 0; started_threads.slots && index < STARTED_CAPACITY; index++) {
    StartedThread *slot = &started_threads.slots[index];
    uptr thread = slot->thread;
    if (thread && !thread_is_alive(thread) && atomic_swap_if(&slot->thread, thread, 0) == thread)
      slot->routine = routine;
    else if (atomic_swap_if(&slot->routine, 0, routine) != 0) continue;
    atomic_raise(&started_threads.count, index + 1);
    return slot;
  }
  return NULL;
}

/* The new thread starts at an entry that notes its id, and then jumps to its routine. */
void on_thread_create(Call *call) {
  uptr routine = call->registers[RDX];
  const Library *library = records_active() ? library_at(routine) : NULL;
  StartedThread *slot = library && library->can_unload ? take_started_slot(routine) : NULL;
  if (!slot) return;
  slot->argument = call->registers[RCX];
  if (routine != started_threads.last_routine) record_callback(call, THREAD, 0, routine);
  started_threads.last_routine = routine;
  call->registers[RDX] = thread_routine_entry;
  call->registers[RCX] = (uptr)slot;
}

void on_thread_routine(Call *call) {
  StartedThread *slot = (StartedThread *)call->registers[RDI];
  call->destination = slot->routine;
  call->registers[RDI] = slot->argument;
  slot->thread = SYSCALL(SYS_GETTID);
}

/* A new thread may have the id of one that has ended. */
void threads_forget_id(uptr thread) {
  for (StartedThread *slot = started_threads.slots; slot < started_threads.slots + started_threads.count; slot++)
    if (slot->thread == thread && atomic_swap_if(&slot->thread, thread, 0) == thread) slot->routine = 0;
}

/* For a thread that was started before the attach. */
void threads_note_own_routine(uptr routine) {
  threads_forget_id(SYSCALL(SYS_GETTID));
  StartedThread *slot = take_started_slot(routine);
  if (slot) slot->thread = SYSCALL(SYS_GETTID);
}

static uptr start_routine_of(uptr thread) {
  for (StartedThread *slot = started_threads.slots; slot < started_threads.slots + started_threads.count; slot++)
    if (slot->thread == thread) return slot->routine;
  return 0;
}

static void read_task_file(uptr thread, const char *name, char *text) {
  char path[64];
  text_append(text_append_number(text_append(path, "/proc/self/task/"), thread), name);
  int file = SYSCALL(SYS_OPEN, path, O_RDONLY | O_CLOEXEC);
  i64 length = SYSCALL(SYS_READ, file, text, TASK_FILE_SIZE - 1);
  text[length > 0 ? length : 0] = 0;
  SYSCALL(SYS_CLOSE, file);
}

static uptr parse_number(const char *text, int base) {
  uptr number = 0;
  for (; (*text >= '0' && *text <= '9') || (*text >= 'a' && *text <= 'f'); text++)
    number = number * base + (*text <= '9' ? *text - '0' : *text - 'a' + 10);
  return number;
}

/* The file ends in the stack pointer and the program counter, unless the thread is running. */
static bool find_sleeping_place(uptr thread, uptr *stack, uptr *pc) {
  char text[TASK_FILE_SIZE];
  read_task_file(thread, "/syscall", text);
  *stack = *pc = 0;
  for (const char *at = text; *at; at++) {
    if (*at != 'x') continue;
    *stack = *pc;
    *pc = parse_number(at + 1, 16);
  }
  return *stack && *pc;
}

static bool blocks_faults(uptr thread) {
  enum { FIELDS_FROM_NAME_TO_MASK = 30 };
  char text[TASK_FILE_SIZE];
  read_task_file(thread, "/stat", text);
  const char *at = text + text_length(text);
  while (at > text && *at != ')') at--;
  for (int spaces = 0; *at && spaces < FIELDS_FROM_NAME_TO_MASK; at++) spaces += *at == ' ';
  return parse_number(at, 10) >> (SIGSEGV - 1) & 1;
}

/* Returns whether the stack showed all that it holds. A frame in an audited library is noted in `reference`. */
static bool search_stack(uptr thread, Reference *reference) {
  StackWalk walk;
  uptr stack, pc, stack_after, pc_after;
  if (!find_sleeping_place(thread, &stack, &pc)) return false;
  for (int number = 0; number < REGISTER_COUNT; number++) walk.registers[number] = 0;
  walk.registers[RSP] = stack;
  walk.registers[RIP] = pc;
  walk_begin(&walk, audited.scratch + LISTING_SIZE, true, false);
  for (int left = THREAD_FRAMES_WALKED; left && !audited_library_at(walk.registers[RIP]) && walk_step(&walk);) left--;
  if (!find_sleeping_place(thread, &stack_after, &pc_after) || stack_after != stack || pc_after != pc) return false;
  if (!audited_library_at(walk.registers[RIP])) return walk.reached_end;
  reference->target = walk.registers[RIP];
  reference->slot = walk.was_interrupted ? 0 : walk.registers[RSP] - 8;
  return true;
}

static void audit_thread(uptr thread) {
  Reference reference = {.kind = THREAD, .holder = thread};
  if (!search_stack(thread, &reference)) reference.target = start_routine_of(thread);
  if (!audited_library_at(reference.target)) return;
  reference.routine = start_routine_of(thread);
  reference.blocks_faults = blocks_faults(thread);
  reference_add(&reference);
}

void audit_threads(void) {
  enum { ENTRY_LENGTH = 16, ENTRY_NAME = 19 };
  const char *entries = (const char *)audited.scratch;
  uptr self = SYSCALL(SYS_GETTID);
  int folder = SYSCALL(SYS_OPEN, "/proc/self/task", O_RDONLY | O_CLOEXEC);
  for (i64 size; (size = SYSCALL(SYS_GETDENTS64, folder, entries, LISTING_SIZE)) > 0;) {
    for (i64 at = 0; at < size; at += *(const u16 *)(entries + at + ENTRY_LENGTH)) {
      uptr thread = parse_number(entries + at + ENTRY_NAME, 10);
      if (thread && thread != self) audit_thread(thread);
    }
  }
  SYSCALL(SYS_CLOSE, folder);
}
