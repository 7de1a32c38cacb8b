/* Sends each record to the trace, or past its size limit to the backlog; and writes the backlog when it is needed. */
#include "backlog.h"

#define ENTRIES_BETWEEN_PRUNINGS 1024
#define BYTES_BETWEEN_PRUNINGS (256 * 1024)
#define WRITER_WIDTH 16

/* A fork inherits the backlog, so only at the write is it known whose it is. JSON allows the spaces. */
static const char LINE_END[] = ",\"written_by\":                }\n";
#define LINE_END_LENGTH (sizeof LINE_END - 1)

/* The fewer there can be of a kind of process, the further it may write into the reserve. */
typedef enum { FORKED_PROCESS, LATE_PROGRAM, EARLY_PROGRAM, THE_COMMAND } Priority;

static struct {
  Backlog *backlog;
  Turn turn;
  volatile bool is_keeping;
  volatile bool has_hole; /* it lacks a record that nothing accounts for, and would mislead */
  u64 origin;             /* the process whose records in the trace it continues */
  u64 written_until;      /* their last time; 0 if this program has none there */
  u64 written_by;         /* the last process to write one */
  u64 program;            /* the process in which this program began; any other is a fork */
  Priority program_priority, writer_priority;
  int pruned_count;
  uptr pruned_length;
} keeper TOUCHED_BY_EVERY_CHILD;

static bool has_backlog(void) {
  if (!keeper.backlog) keeper.backlog = platform_reserve(sizeof(Backlog));
  return keeper.backlog != NULL;
}

static void empty_backlog(void) {
  if (keeper.is_keeping && keeper.backlog)
    keeper.backlog->length = keeper.backlog->count = keeper.backlog->forgotten_count = 0;
  keeper.pruned_length = keeper.pruned_count = 0;
  keeper.is_keeping = false;
}

bool backlog_start(void) {
  empty_backlog();
  keeper.turn = keeper.origin = keeper.written_until = keeper.written_by = keeper.program = 0;
  keeper.program_priority = is_attaching || platform_is_child_of_host() ? THE_COMMAND : LATE_PROGRAM;
  keeper.has_hole = false;
  return platform_can_reserve_late() || has_backlog();
}

void backlog_lose_other_threads(void) {
  if (keeper.turn) keeper.has_hole = true;
  keeper.turn = 0;
}

/* In parts of the reserve. Its last quarter is the host's, and what a program may survive stays in the first. */
#define RESERVE_PARTS 32
static const u8 PARTS_ALLOWED[][FATAL_RECORD + 1] = {
    [FORKED_PROCESS] = {[NOTABLE_RECORD] = 6, [FATAL_RECORD] = 16},
    [LATE_PROGRAM] = {[NOTABLE_RECORD] = 7, [FATAL_RECORD] = 18},
    [EARLY_PROGRAM] = {[NOTABLE_RECORD] = 8, [FATAL_RECORD] = 21},
    [THE_COMMAND] = {[NOTABLE_RECORD] = 8, [FATAL_RECORD] = 24},
};

u64 size_allowed(Urgency urgency, u64 system_limit) {
  u64 limit = smaller(settings.size_limit, system_limit - smaller(settings.size_reserve, system_limit / 2));
  u64 part = smaller(settings.size_reserve, system_limit - limit) / RESERVE_PARTS;
  return limit + part * PARTS_ALLOWED[keeper.writer_priority][urgency];
}

static void prune(Thrift thrift) {
  backlog_prune(keeper.backlog, thrift);
  keeper.pruned_count = keeper.backlog->count;
  keeper.pruned_length = keeper.backlog->length;
}

static bool make_room(uptr length) {
  const Backlog *backlog = keeper.backlog;
  if (backlog->count < keeper.pruned_count + ENTRIES_BETWEEN_PRUNINGS &&
      backlog->length + length <= keeper.pruned_length + BYTES_BETWEEN_PRUNINGS)
    return true;
  for (int thrift = KEEP_ALL_OF_USE; thrift <= KEEP_LEAST; thrift++) {
    prune(thrift);
    if (backlog->count + ENTRIES_BETWEEN_PRUNINGS <= BACKLOG_ENTRIES &&
        backlog->length + BYTES_BETWEEN_PRUNINGS <= BACKLOG_TEXT_SIZE)
      return true;
  }
  return false;
}

static bool keep_record(const Record *record) {
  uptr open_length = record->length - text_length("}\n"), length = open_length + LINE_END_LENGTH;
  if (!has_backlog() || !make_room(length)) return false;
  Backlog *backlog = keeper.backlog;
  BacklogEntry *entry = &backlog->entries[backlog->count++];
  char *line = backlog->text + BACKLOG_HEADING_SIZE + backlog->length;
  bytes_copy(line, record->text, open_length);
  bytes_copy(line + open_length, LINE_END, LINE_END_LENGTH);
  backlog->length += length;
  entry->time = record->time;
  entry->file = record->file;
  entry->first = record->first_address;
  entry->second = record->second_address;
  entry->thread = keeper.turn;
  entry->length = length;
  entry->kind = entry_kind_of(record->type);
  if (!keeper.origin) keeper.origin = record->process;
  return true;
}

static void sign_lines(Backlog *backlog, u64 process) {
  char digits[21], *end = backlog->text + BACKLOG_HEADING_SIZE;
  uptr width = text_append_number(digits, process) - digits;
  for (int index = 0; index < backlog->count; index++) {
    end += backlog->entries[index].length;
    char *field = end - text_length("}\n") - WRITER_WIDTH;
    for (uptr at = 0; at < WRITER_WIDTH; at++) field[at] = at < width ? digits[at] : ' ';
  }
}

static void describe_backlog(Record *record, const Backlog *backlog) {
  record_number(record, "origin", keeper.origin);
  if (keeper.written_until) record_number(record, "written_until", keeper.written_until);
  record_open(record, "forgotten", '[');
  for (int index = 0; index < backlog->forgotten_count; index++) {
    record_open(record, NULL, '[');
    record_number(record, NULL, backlog->forgotten[index].time);
    record_number(record, NULL, backlog->forgotten[index].start);
    record_number(record, NULL, backlog->forgotten[index].end);
    record_close(record, ']');
  }
  record_close(record, ']');
}

/* In one write, behind its heading: whole or not at all. */
static bool append_backlog(Urgency urgency) {
  Record heading;
  Backlog *backlog = keeper.backlog;
  if (!record_begin_at_once(&heading, "backlog")) return false;
  describe_backlog(&heading, backlog);
  record_end_line(&heading);
  char *start = backlog->text + BACKLOG_HEADING_SIZE - heading.length;
  bytes_copy(start, heading.text, heading.length);
  sign_lines(backlog, heading.process);
  bool has_room = platform_append(start, heading.length + backlog->length, urgency);
  record_drop(&heading);
  return has_room;
}

static void note_written(const Record *record) {
  keeper.origin = record->process;
  if (record->time > keeper.written_until) keeper.written_until = record->time;
}

static Priority priority_of(const Record *record) {
  return record->process == keeper.program ? keeper.program_priority : FORKED_PROCESS;
}

bool is_of_early_program(const Record *record) { return priority_of(record) >= EARLY_PROGRAM; }

static void write_backlog(const Record *last, Urgency urgency) {
  keeper.writer_priority = priority_of(last);
  if (keeper.writer_priority != THE_COMMAND) prune(KEEP_ALL_OF_USE); /* many may fail alike */
  bool is_written = append_backlog(urgency);
  for (int thrift = KEEP_ALL_OF_USE; !is_written && urgency == FATAL_RECORD && thrift <= KEEP_MAPS; thrift++) {
    prune(thrift);
    is_written = append_backlog(urgency);
  }
  if (!is_written) return;
  empty_backlog();
  note_written(last);
  keeper.written_by = last->process;
}

static Urgency urgency_of(const Record *record) {
  if (!record->is_last) return record->urgency;
  /* What is in the trace of a process that has gone on would be misread without its end. */
  if (keeper.written_by == record->process) return FATAL_RECORD;
  /* No more of these can start, so their exits cannot go on filling the reserve. */
  return record->urgency == NOTABLE_RECORD && is_of_early_program(record) ? FATAL_RECORD : record->urgency;
}

void backlog_write_or_keep(const Record *record) {
  if (!keeper.program) keeper.program = record->process;
  if (!keeper.is_keeping && platform_append(record->text, record->length, ROUTINE_RECORD)) {
    if (record->process) note_written(record);
    if (keeper.program_priority == LATE_PROGRAM) keeper.program_priority = EARLY_PROGRAM;
    return;
  }
  if (!record->process) return; /* the backlog is its parent's */
  platform_report_loss();
  keeper.is_keeping = true;
  if (keeper.has_hole) return;
  if (!turn_take(&keeper.turn)) {
    if (keeper.turn != platform_thread()) keeper.has_hole = true;
    return;
  }
  keeper.is_keeping = true; /* another thread may have written the backlog meanwhile */
  if (!keep_record(record)) keeper.has_hole = true;
  else if (urgency_of(record) != ROUTINE_RECORD) write_backlog(record, urgency_of(record));
  turn_end(&keeper.turn);
}
