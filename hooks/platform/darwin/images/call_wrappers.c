/* --blas: an import of a watched routine is rebound to one of a row of wrappers, which knows where it led. */
#include "images.h"

#define WRAPPED_CAPACITY 256

static struct {
  uptr original;
  const WatchedRoutine *routine;
} wrapped[WRAPPED_CAPACITY];

/*
 * These pass on every register and stack word that a routine can take. On arm64 the stack is packed, but no routine has
 * two 32-bit arguments side by side there, so each still has a word of its own.
 */
/* clang-format off */
#define WORDS(T) T a, T b, T c, T d, T e, T f, T g, T h, T i, T j, T k, T l, T m, T n, T o, T p
#define PARAMETERS WORDS(uptr), double alpha, double beta
#define ARGUMENTS WORDS(), alpha, beta
/* clang-format on */
typedef uptr Routine(PARAMETERS);

static uptr call_watched(int index, PARAMETERS) {
  CallInFlight *call = records_active() ? call_begin(system_thread_key(), (uptr)__builtin_frame_address(0)) : NULL;
  if (call) {
    bytes_copy(call->arguments, (uptr[]){WORDS()}, sizeof call->arguments);
    call->function = call->original = wrapped[index].original;
    call->python_thread = python_thread();
    call_publish(call, wrapped[index].routine);
  }
  uptr result = ((Routine *)wrapped[index].original)(ARGUMENTS);
  if (call) call_end(call);
  return result;
}

/* clang-format off */
#define SIXTEEN(F, high) F(high##0) F(high##1) F(high##2) F(high##3) F(high##4) F(high##5) F(high##6) F(high##7) \
                         F(high##8) F(high##9) F(high##a) F(high##b) F(high##c) F(high##d) F(high##e) F(high##f)
#define EVERY_INDEX(F) SIXTEEN(F, 0x0) SIXTEEN(F, 0x1) SIXTEEN(F, 0x2) SIXTEEN(F, 0x3) SIXTEEN(F, 0x4) SIXTEEN(F, 0x5) \
                       SIXTEEN(F, 0x6) SIXTEEN(F, 0x7) SIXTEEN(F, 0x8) SIXTEEN(F, 0x9) SIXTEEN(F, 0xa) SIXTEEN(F, 0xb) \
                       SIXTEEN(F, 0xc) SIXTEEN(F, 0xd) SIXTEEN(F, 0xe) SIXTEEN(F, 0xf)
#define DEFINE_WRAPPER(index) static uptr call_##index(PARAMETERS) { return call_watched(index, ARGUMENTS); }
#define LIST_CALL_WRAPPER(index) call_##index,
EVERY_INDEX(DEFINE_WRAPPER)
static Routine *const CALL_WRAPPERS[WRAPPED_CAPACITY] = {EVERY_INDEX(LIST_CALL_WRAPPER)};
/* clang-format on */

/* Under dyld's lock. Returns 0 for any other name. */
uptr call_wrapper_for(const char *name, uptr bound) {
  const WatchedRoutine *routine = settings.watched.routines;
  while (routine->name[0] && !text_equals(routine->name, name)) routine++;
  for (int index = 0; routine->name[0] && index < WRAPPED_CAPACITY; index++) {
    if (!wrapped[index].original) wrapped[index].original = bound, wrapped[index].routine = routine;
    if (wrapped[index].original == bound && wrapped[index].routine == routine) return (uptr)CALL_WRAPPERS[index];
  }
  return 0;
}
