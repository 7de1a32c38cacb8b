/*
 * Records exit handlers in bulk: a row that one thread registers from one line of Python, or runs in turn. A row is
 * written ahead of the process's next record, so a fault, an unload or a hang finds the running handler in the trace.
 */
#include "exit_handlers.h"

#define ROW_CAPACITY 256
#define KINDS_IN_A_ROW 4

static struct {
  Turn turn;
  volatile int count;
  bool is_running, is_earlier; /* they run, and are not being registered; an attach has found them */
  u32 number;                  /* of the row in which they are registered */
  u32 last_number;
  uptr first_id, thread;
  u64 since;
  uptr functions[ROW_CAPACITY], callers[ROW_CAPACITY];
  const char *kinds[KINDS_IN_A_ROW];
  u8 kind_indexes[ROW_CAPACITY];
  int kind_count;
} row;

/* Neighbours lie close together, so their differences are short. */
static void record_differences(Record *record, const char *key, const uptr *addresses) {
  record_open(record, key, '[');
  for (int index = 0; index < row.count; index++)
    record_signed(record, NULL, addresses[index] - (index ? addresses[index - 1] : 0));
  record_close(record, ']');
}

static void describe_registrations(Record *record) {
  record_open(record, "kinds", '[');
  for (int index = 0; index < row.kind_count; index++) record_text(record, NULL, row.kinds[index]);
  record_close(record, ']');
  if (row.kind_count > 1) {
    record_open(record, "kind_indexes", '[');
    for (int index = 0; index < row.count; index++) record_number(record, NULL, row.kind_indexes[index]);
    record_close(record, ']');
  }
  record_differences(record, "functions", row.functions);
  if (!row.is_earlier) record_differences(record, "callers", row.callers);
  record_flag(record, "before_attach", row.is_earlier);
  record_about(record, row.functions[0], row.callers[0]);
}

static void describe_runs(Record *record) {
  record_number(record, "count", row.count);
  record_number(record, "function", row.functions[row.count - 1]);
  record_number(record, "caller", row.callers[0]);
}

static void write_row(void) {
  Record record;
  if (row.count && record_begin_at_once(&record, row.is_running ? "handlers-run" : "handlers")) {
    if (row.thread != platform_thread()) record_number(&record, "thread", row.thread);
    record_number(&record, "since", row.since);
    record_number(&record, "id", row.first_id);
    if (row.is_running) describe_runs(&record);
    else describe_registrations(&record);
    record_end(&record);
    platform_mark_change(record.time);
  }
  row.count = 0;
}

void handler_rows_write(void) {
  if (!row.count || !platform_owns_memory() || !turn_take(&row.turn)) return;
  write_row();
  turn_end(&row.turn);
}

void handler_rows_forget(void) {
  if (row.turn || row.count) row.turn = row.count = 0; /* a write would cost every fork a copy of the page */
}

static bool continues_row(bool is_running, uptr id) {
  return row.count && row.count < ROW_CAPACITY && row.is_running == is_running && row.thread == row.turn &&
         id == (is_running ? row.first_id - row.count : row.first_id + row.count);
}

static void begin_row(bool is_running, uptr id, u32 number) {
  write_row();
  row.is_running = is_running;
  row.first_id = id;
  row.number = number;
  row.thread = row.turn;
  row.since = platform_now();
  row.kind_count = 0;
}

static void extend_row(uptr function, uptr caller) {
  row.functions[row.count] = function;
  row.callers[row.count] = caller;
  row.count++;
}

/* KINDS_IN_A_ROW if there is no room for another. */
static int kind_index(const char *kind) {
  int index = 0;
  while (index < row.kind_count && row.kinds[index] != kind) index++;
  return index;
}

bool handler_rows_register(ExitHandler *handler, uptr id, uptr caller) {
  if (!platform_owns_memory() || !turn_take(&row.turn)) return false;
  if (!continues_row(false, id) || row.is_earlier != !caller || kind_index(handler->kind) == KINDS_IN_A_ROW)
    begin_row(false, id, ++row.last_number);
  int kind = row.kind_indexes[row.count] = kind_index(handler->kind);
  if (kind == row.kind_count) row.kinds[row.kind_count++] = handler->kind;
  row.is_earlier = !caller;
  handler->row = row.number;
  extend_row(handler->function, caller);
  turn_end(&row.turn);
  return true;
}

bool handler_rows_run(const ExitHandler *handler, uptr id, uptr caller) {
  if (!handler->row || !platform_owns_memory() || !turn_take(&row.turn)) return false;
  if (!continues_row(true, id) || row.number != handler->row || row.callers[0] != caller)
    begin_row(true, id, handler->row);
  extend_row(handler->function, caller);
  turn_end(&row.turn);
  return true;
}
