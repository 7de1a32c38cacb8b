/*
 * A stack is read once, when a launch first comes from it, and goes into the trace only after an error. The texts lie
 * in a ring, each behind its length; a KeptStack counts the bytes that had gone into the ring before it.
 */
#include "cuda.h"

#define RING_SIZE (16 * 1024 * 1024)
#define LONGEST_STACK (20 * 1024) /* a record has room for five */
#define SLOTS 32768
#define SLOTS_TRIED 8

typedef struct {
  volatile u64 key;
  volatile KeptStack stack;
} Slot;
static Slot *slots;
static char *ring;
static volatile u64 ring_used = sizeof(u64);

bool kept_stacks_start(void) {
  if (!slots) slots = platform_reserve(SLOTS * sizeof(Slot));
  if (!ring) ring = platform_reserve(RING_SIZE + sizeof(u64) + LONGEST_STACK); /* so that no text is split */
  return slots && ring;
}

bool kept_stack_is_fresh(KeptStack stack) { return !stack || ring_used - stack < RING_SIZE / 2; }

/* That of the key, or else the one that it may take. */
static Slot *slot_for(u64 key) {
  Slot *oldest = &slots[key % SLOTS];
  for (int attempt = 0; attempt < SLOTS_TRIED; attempt++) {
    Slot *slot = &slots[(key + attempt) % SLOTS];
    if (slot->key == key) return slot;
    if (slot->stack < oldest->stack) oldest = slot;
  }
  return oldest;
}

KeptStack kept_stack_find(u64 key) {
  const Slot *slot = slot_for(key);
  acquire_fence();
  KeptStack stack = slot->stack;
  acquire_fence();
  return slot->key == key && kept_stack_is_fresh(stack) ? stack : 0;
}

KeptStack kept_stack_add(u64 key, const char *text, uptr length) {
  if (!length || length > LONGEST_STACK) return 0;
  KeptStack stack =
      __sync_fetch_and_add(&ring_used, sizeof(u64) + (length + sizeof(u64) - 1) / sizeof(u64) * sizeof(u64));
  char *place = ring + stack % RING_SIZE;
  *(u64 *)place = length;
  bytes_copy(place + sizeof(u64), text, length);
  Slot *slot = slot_for(key);
  slot->key = 0;
  release_fence();
  slot->stack = stack;
  release_fence();
  slot->key = key;
  return stack;
}

void record_kept_stack(Record *record, KeptStack stack) {
  const char *place = ring + stack % RING_SIZE;
  if (stack && ring_used - stack < RING_SIZE - PYTHON_STACKS * LONGEST_STACK)
    record_fields(record, place + sizeof(u64), smaller(*(const u64 *)place, LONGEST_STACK));
}
