/* The last launches, until a synchronization shows that they have run well. */
#include "cuda.h"

#define LAUNCHES_KEPT 256

static struct {
  volatile uptr kernel, context, stream, number; /* numbered from 1; 0 once it is settled */
} launches[LAUNCHES_KEPT];
static uptr launched;

void launch_note(uptr kernel, Queue queue) {
  uptr number = __sync_add_and_fetch(&launched, 1), at = number % LAUNCHES_KEPT;
  launches[at].kernel = kernel;
  launches[at].context = queue.context;
  launches[at].stream = queue.stream;
  launches[at].number = number;
}

uptr launch_count(void) { return launched; }

/* `count` is from before the wait: other threads may have launched more since. */
void launches_settle(Queue queue, uptr count) {
  for (int at = 0; at < LAUNCHES_KEPT; at++)
    if (launches[at].number <= count && (!queue.context || launches[at].context == queue.context) &&
        (queue.stream == EVERY_STREAM || launches[at].stream == queue.stream))
      launches[at].number = 0;
}

static bool is_pending(uptr number) { return launches[number % LAUNCHES_KEPT].number == number; }

/* Adds "launches": [[name, count], ...], the latest first. */
void record_launches(Record *record) {
  uptr last = launched, first = last > LAUNCHES_KEPT ? last - LAUNCHES_KEPT + 1 : 1;
  u8 *is_counted = record->scratch;
  for (int at = 0; at < LAUNCHES_KEPT; at++) is_counted[at] = false;
  record_flag(record, "more_launches", first > 1 && is_pending(first));
  record_open(record, "launches", '[');
  for (uptr number = last; number >= first && record_has_room(record); number--) {
    uptr kernel = launches[number % LAUNCHES_KEPT].kernel, count = 0;
    if (!is_pending(number) || is_counted[number % LAUNCHES_KEPT]) continue;
    for (uptr other = first; other <= number; other++)
      if (is_pending(other) && launches[other % LAUNCHES_KEPT].kernel == kernel)
        count++, is_counted[other % LAUNCHES_KEPT] = true;
    const Handle *known = handle_find(kernel);
    record_open(record, NULL, '[');
    record_text(record, NULL, known && known->name ? known->name : "");
    record_number(record, NULL, count);
    record_close(record, ']');
  }
  record_close(record, ']');
}
