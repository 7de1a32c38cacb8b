/* The threads that the program starts: each gets a signal stack, and its routine is remembered while it lives. */
#include "darwin.h"

#define STARTED_CAPACITY 1024
#define SIGNAL_STACK_SIZE (256 * 1024)

typedef struct {
  volatile uptr routine; /* 0 in a free slot */
  volatile uptr thread;  /* 0 until it runs */
  void *argument;
} StartedThread;

static StartedThread started[STARTED_CAPACITY];
static u8 *signal_stacks;
static pthread_key_t own_slot;
static uptr last_routine;

/* The slot's signal stack is given to another thread next. */
static void on_thread_end(void *kept) {
  StartedThread *slot = kept;
  signal_stack_give(NULL, SIGNAL_STACK_SIZE);
  slot->thread = 0;
  release_fence();
  slot->routine = 0;
}

void started_threads_start(void) {
  last_routine = 0;
  if (!signal_stacks && pthread_key_create(&own_slot, on_thread_end) == 0)
    signal_stacks = platform_reserve((uptr)STARTED_CAPACITY * SIGNAL_STACK_SIZE);
}

void started_threads_after_fork(void) {
  StartedThread *own = signal_stacks ? pthread_getspecific(own_slot) : NULL;
  for (StartedThread *slot = started; slot < started + STARTED_CAPACITY; slot++)
    if (slot != own && slot->routine) slot->thread = slot->routine = 0;
  if (own) own->thread = platform_thread();
}

static void *run_thread(void *kept) {
  StartedThread *slot = kept;
  const Library *library = library_at(slot->routine);
  slot->thread = platform_thread();
  pthread_setspecific(own_slot, slot);
  signal_stack_give(signal_stacks + (slot - started) * SIGNAL_STACK_SIZE, SIGNAL_STACK_SIZE);
  if (library && library != library_at(python_address())) pool_has_grown(slot->routine);
  return ((void *(*)(void *))slot->routine)(slot->argument);
}

WRAP(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *attributes, void *(*routine)(void *), void *argument)) {
  StartedThread *slot = signal_stacks && routine && records_active() ? started : started + STARTED_CAPACITY;
  while (slot < started + STARTED_CAPACITY && atomic_swap_if(&slot->routine, 0, (uptr)routine) != 0) slot++;
  if (slot == started + STARTED_CAPACITY) return pthread_create(thread, attributes, routine, argument);
  slot->argument = argument;
  if ((uptr)routine != last_routine) record_callback(NULL, THREAD, 0, last_routine = (uptr)routine);
  int error = pthread_create(thread, attributes, run_thread, slot);
  if (error) slot->routine = 0;
  return error;
}

uptr start_routine_of(uptr thread) {
  for (const StartedThread *slot = started; slot < started + STARTED_CAPACITY; slot++)
    if (slot->thread == thread) return slot->routine;
  return 0;
}

/* macOS has no affinity masks. */
void platform_count_pool(uptr routine, PoolCount *count) {
  KEEP_ERRNO;
  for (long cpu = smaller(sysconf(_SC_NPROCESSORS_ONLN), 64 * CPU_WORDS); cpu--;)
    count->cpus[cpu / 64] |= 1ull << cpu % 64;
  for (const StartedThread *slot = started; slot < started + STARTED_CAPACITY; slot++)
    count->threads += slot->routine == routine && slot->thread;
}
