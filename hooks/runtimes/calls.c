/*
 * --blas: keeps each thread's call of a watched routine, and records them all at a fault, since it often strikes a
 * worker whose stack does not show the call. `thread` is any number that tells threads apart without a system call.
 */
#include "runtimes.h"

#define CALL_SLOT_BITS 10
#define CALL_SLOTS (1 << CALL_SLOT_BITS)
#define CALL_SLOTS_TRIED 8

static CallInFlight *volatile calls; /* from the first one on */

static CallInFlight *call_slot(uptr thread, int attempt) {
  return &calls[((thread * 0x9e3779b97f4a7c15ull >> (64 - CALL_SLOT_BITS)) + attempt) % CALL_SLOTS];
}

CallInFlight *call_in_flight(uptr thread) {
  for (int attempt = 0; calls && attempt < CALL_SLOTS_TRIED; attempt++)
    if (call_slot(thread, attempt)->thread == thread) return call_slot(thread, attempt);
  return NULL;
}

/* A longjmp or an exception may have left it. `frame` is this thread's own, and makes a near read safe. */
static bool is_on_stack(const CallInFlight *call, uptr frame) {
  enum { NEAR_ON_STACK = 4096 };
  uptr mark = 0;
  if (call->frame - frame < NEAR_ON_STACK) mark = *(const uptr *)call->frame;
  else platform_read(call->frame, &mark, sizeof mark);
  return mark == call->mark;
}

/* NULL if there is no room, or inside another call: the outermost is the one that the program made. */
CallInFlight *call_begin(uptr thread, uptr frame) {
  if (!calls) atomic_swap_if((volatile uptr *)&calls, 0, (uptr)platform_reserve(CALL_SLOTS * sizeof(CallInFlight)));
  if (!calls) return NULL;
  CallInFlight *call = call_in_flight(thread);
  if (call && frame < call->frame && is_on_stack(call, frame)) return NULL;
  for (int attempt = 0; !call && attempt < CALL_SLOTS_TRIED; attempt++)
    if (atomic_swap_if(&call_slot(thread, attempt)->thread, 0, thread) == 0) call = call_slot(thread, attempt);
  if (!call) return NULL;
  if (call->routine) call->routine = NULL, release_fence(); /* of a call that was left */
  call->frame = frame;
  call->mark = *(const uptr *)frame;
  return call;
}

/* Once the rest is filled in. */
void call_publish(CallInFlight *call, const WatchedRoutine *routine) {
  release_fence();
  call->routine = routine;
}

void call_end(CallInFlight *call) {
  call->routine = NULL;
  release_fence();
  call->thread = 0;
}

/* After a fork, the other threads are gone. */
void calls_forget_others(uptr thread) {
  for (int index = 0; calls && index < CALL_SLOTS; index++)
    if (calls[index].thread && calls[index].thread != thread) call_end(&calls[index]);
}

/* A letter or a 32-bit number may be the last thing in its page. */
static bool read_in_place(uptr *pointer) {
  for (uptr size = 8; size; size /= 2) {
    uptr value = 0;
    if (platform_read(*pointer, &value, size)) return *pointer = value, true;
  }
  return false;
}

static void record_call(const CallInFlight *call, const WatchedRoutine *routine, bool is_own) {
  Record record;
  uptr unreadable = 0;
  if (!record_begin(&record, "call")) return;
  record_text(&record, "name", routine->name);
  record_number(&record, "function", call->function);
  record_flag(&record, "own", is_own);
  record_open(&record, "arguments", '[');
  for (int index = 0; index < CALL_ARGUMENTS; index++) {
    uptr value = call->arguments[index];
    if ((routine->by_reference >> index & 1) && !read_in_place(&value)) unreadable |= 1u << index;
    record_number(&record, NULL, value);
  }
  record_close(&record, ']');
  if (unreadable) record_number(&record, "unreadable", unreadable);
  record_python_stack_of(&record, call->python_thread);
  acquire_fence();
  if (call->routine == routine) record_end(&record);
  else record_drop(&record);
}

/* Returns whether there were any. */
bool record_calls_in_flight(uptr faulting_thread) {
  bool has_any = false;
  for (int index = 0; calls && index < CALL_SLOTS; index++) {
    const WatchedRoutine *routine = calls[index].routine;
    acquire_fence();
    if (!routine || !is_on_stack(&calls[index], 0)) continue;
    record_call(&calls[index], routine, calls[index].thread == faulting_thread);
    has_any = true;
  }
  return has_any;
}
