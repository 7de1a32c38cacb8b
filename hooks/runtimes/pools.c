/*
 * Counts the threads that run each start routine. Some runtimes start and end threads at every call, so only a new peak
 * is recorded; and the true count around a fork, which the child's fate depends on.
 */
#include "runtimes.h"

#define POOL_CAPACITY 64

typedef struct {
  volatile uptr routine, recorded;
} Pool;

typedef struct {
  Pool slots[POOL_CAPACITY];
} Pools;
static Pools pools;

void pools_start(void) {
  for (Pool *pool = pools.slots; pool < pools.slots + POOL_CAPACITY && pool->routine; pool++)
    pool->routine = pool->recorded = 0;
}

static void record_pool_size(uptr routine, const PoolCount *count, bool is_recount) {
  Record record;
  uptr size = sizeof count->cpus;
  if (!record_begin(&record, "pool")) return;
  while (size && !((const u8 *)count->cpus)[size - 1]) size--;
  record_about(&record, routine, 0);
  record_number(&record, "routine", routine);
  record_number(&record, "threads", count->threads);
  record_hex(&record, "cpus", (const u8 *)count->cpus, size);
  record_flag(&record, "recount", is_recount);
  record_end(&record);
  platform_mark_change(record.time);
}

static Pool *pool_of(uptr routine) {
  for (Pool *pool = pools.slots; pool < pools.slots + POOL_CAPACITY; pool++) {
    uptr held = pool->routine ? pool->routine : atomic_swap_if(&pool->routine, 0, routine);
    if (!held || held == routine) return pool;
  }
  return NULL;
}

void pool_has_grown(uptr routine) {
  PoolCount count = {0, {0}};
  Pool *pool = records_active() ? pool_of(routine) : NULL;
  if (!pool) return;
  platform_count_pool(routine, &count);
  if (count.threads <= pool->recorded) return;
  atomic_raise(&pool->recorded, count.threads);
  record_pool_size(routine, &count, false);
}

void pools_recount(void) {
  for (Pool *pool = pools.slots; pool < pools.slots + POOL_CAPACITY && pool->routine && records_active(); pool++) {
    PoolCount count = {0, {0}};
    if (pool->recorded) platform_count_pool(pool->routine, &count);
    if (count.threads >= pool->recorded) continue;
    pool->recorded = count.threads;
    record_pool_size(pool->routine, &count, true);
  }
}
