/* BLAS and OpenMP runtimes. The recorder knows none: the host names what to look for, from runtimes.py. */
#ifndef LIBTRACE_RUNTIMES_H
#define LIBTRACE_RUNTIMES_H

#include "../libraries.h"

/* watchlist.c */
void record_watched_exports(Record *record, Library *library);
void record_variable_change(const char *name, uptr length, const char *value);

/* pools.c */
#define CPU_WORDS 16
typedef struct {
  uptr threads;
  u64 cpus[CPU_WORDS]; /* a bit for each that one of them, or the main thread, may run on */
} PoolCount;

void pools_start(void);
void pool_has_grown(uptr routine);
void pools_recount(void);

/* calls.c */
#define CALL_ARGUMENTS 16 /* the most that a routine has, with Fortran's hidden lengths */
typedef struct {
  volatile uptr thread; /* 0 in a free slot */
  uptr frame, mark;     /* where its return address is, and that address */
  uptr function, original, python_thread;
  const WatchedRoutine *volatile routine; /* set last */
  uptr arguments[CALL_ARGUMENTS];
} __attribute__((aligned(64))) CallInFlight;

CallInFlight *call_in_flight(uptr thread);
CallInFlight *call_begin(uptr thread, uptr frame);
void call_publish(CallInFlight *call, const WatchedRoutine *routine);
void call_end(CallInFlight *call);
void calls_forget_others(uptr thread);
bool record_calls_in_flight(uptr faulting_thread);

/* The platform's part. */
uptr platform_library_export(const Library *library, const char *name);
const char *platform_variable(const char *name, u8 *scratch); /* NULL if it is not set */
void platform_count_pool(uptr routine, PoolCount *count);

#endif
