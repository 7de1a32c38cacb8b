/* What the waits have shown. The tables forget their oldest entries, which only leaves more launches in doubt. */
#include "cuda.h"

#define MARKS 1024
#define MARKS_TRIED 4
#define EVENTS 1024

typedef struct {
  volatile u64 key;
  volatile uptr launches;
} Mark;
static Mark marks[MARKS];
static volatile uptr settled_everywhere;

typedef struct {
  volatile uptr event, context, stream, launches;
} Event;
static Event events[EVENTS];

static u64 key_of(Queue queue) { return mixed(mixed(0, queue.context), queue.stream); }

/* That of the key, or else the one that it may take. */
static Mark *mark_for(u64 key) {
  Mark *oldest = &marks[key % MARKS];
  for (int attempt = 0; attempt < MARKS_TRIED; attempt++) {
    Mark *mark = &marks[(key + attempt) % MARKS];
    if (mark->key == key) return mark;
    if (mark->launches < oldest->launches) oldest = mark;
  }
  return oldest;
}

/* `launches` is from before the wait: other threads may have launched more since. */
void queue_settle(Queue queue, uptr launches) {
  if (!queue.context && queue.stream == EVERY_STREAM) return atomic_raise(&settled_everywhere, launches);
  u64 key = key_of(queue);
  Mark *mark = mark_for(key);
  if (mark->key != key) {
    mark->launches = 0;
    release_fence();
    mark->key = key;
  }
  acquire_fence();
  atomic_raise(&mark->launches, launches);
}

static uptr marked(Queue queue, uptr least) {
  u64 key = key_of(queue);
  const Mark *mark = mark_for(key);
  if (mark->key != key) return least;
  acquire_fence();
  return mark->launches > least ? mark->launches : least;
}

uptr queue_settled(Queue queue) {
  return marked(queue, marked((Queue){queue.context, EVERY_STREAM}, settled_everywhere));
}

static Event *event_slot(uptr event) { return &events[mixed(0, event) % EVENTS]; }

void event_record(uptr event, Queue queue, uptr launches) {
  Event *slot = event_slot(event);
  slot->event = 0;
  release_fence();
  slot->context = queue.context, slot->stream = queue.stream, slot->launches = launches;
  release_fence();
  slot->event = event;
}

void event_complete(uptr event) {
  const Event *slot = event_slot(event);
  if (!event || slot->event != event) return;
  acquire_fence();
  Queue queue = {slot->context, slot->stream};
  uptr launches = slot->launches;
  acquire_fence();
  if (slot->event == event) queue_settle(queue, launches);
}

void event_forget(uptr event) { atomic_swap_if(&event_slot(event)->event, event, 0); }
