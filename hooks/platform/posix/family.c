/* Which process a record is from, and how processes begin and end. */
#include "../../audit/audit.h"
#include "../../exit_handlers.h"
#include "../../runtimes/runtimes.h"
#include "posix.h"

#define KILL_SIGNAL 9

int own_pid TOUCHED_BY_EVERY_CHILD;
u64 own_outer_pid TOUCHED_BY_EVERY_CHILD;
static volatile u64 last_change;

/* False in a child of vfork or of a bare clone, which run no fork handlers. */
bool is_own_process(void) { return platform_process() == own_pid; }

bool platform_owns_memory(void) { return is_own_process(); }

void platform_mark_change(u64 time) {
  if (time > last_change) last_change = time;
}

/* The parent goes on writing while its child starts, so the child says how much of the parent's past is its own. */
void platform_identify(Record *record) {
  bool is_new = !is_own_process();
  record->process = is_new ? 0 : own_outer_pid;
  record_number(record, "pid", is_new ? platform_introduce_child() : own_outer_pid);
  record_number(record, "tid", platform_thread());
  if (!is_new) return;
  record_number(record, "forked_from", own_outer_pid);
  record_number(record, "as_of", last_change);
}

void prepare_fork(void) {
  handler_rows_write();
  pools_recount();
}

/* In the child, which is a process of its own from here on. */
void record_fork(void) {
  Record record;
  u64 parent = own_outer_pid;
  if (records_active()) own_outer_pid = platform_introduce_child();
  own_pid = platform_process();
  if (!record_begin(&record, "fork")) return;
  record_number(&record, "forked_from", parent);
  record_number(&record, "as_of", last_change);
  record_python_stack(&record);
  record_end(&record);
}

/* The arguments may hold secrets, so they are left to the host, which masks them. */
void record_exec(const char *path, bool has_other_host) {
  Record record;
  references_check();
  if (!record_begin(&record, "exec")) return;
  record_text(&record, "path", path);
  record_flag(&record, "other_host", has_other_host);
  record_end(&record);
}

void record_exec_failure(void) { record_bare("exec-failed"); }

void record_child_end(int child, bool was_killed, int status_or_signal) {
  Record record;
  if (!record_begin(&record, "reaped")) return;
  record_number(&record, "child", child);
  record_number(&record, was_killed ? "signal" : "status", status_or_signal);
  if (was_killed && status_or_signal == KILL_SIGNAL) record_python_stack(&record); /* the child has left none */
  record_end(&record);
}

void record_wait_status(int child, int status) {
  enum { STOPPED_OR_CONTINUED = 0x7f };
  int signal = status & 0x7f;
  if (signal != STOPPED_OR_CONTINUED) record_child_end(child, signal != 0, signal ? signal : (status >> 8) & 255);
}
