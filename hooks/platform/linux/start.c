/* Starts recording, and stops when the host of an attach has gone. A later attach starts it all again. */
#include "linux.h"

#define HOST_CHECK_NANOSECONDS 10000000

static volatile i64 starting_process, starting_thread;
static volatile u64 host_last_seen;

/* Asks the host whether to trace this process, and puts the probes in. They do nothing until the recorder starts. */
bool recorder_admit(u64 flags, const LoaderDebug *debug) {
  Message arrival = {.kind = MESSAGE_ARRIVAL, .values = {flags}};
  starting_process = own_pid = SYSCALL(SYS_GETPID);
  is_attaching = flags & ARRIVAL_BY_ATTACH;
  starting_thread = SYSCALL(SYS_GETTID);
  if (!host_ask(&arrival, (MemoryVector){NULL, 0}, (MemoryVector){&settings, sizeof settings})) return false;
  own_outer_pid = settings.outer_pid;
  if (!libraries_find_loader(debug) || !elf_learn_link_map_layout(glibc.libc))
    return host_refuse(REFUSAL_UNKNOWN_LOADER);
  if (!is_attaching) code_keep_mappings_whole(); /* a running program may have changed some protections */
  return libraries_reset() ? probes_install(&hook_table) : host_refuse(REFUSAL_NO_MEMORY);
}

bool recorder_start(void) {
  platform_close_trace();
  if (!records_start()) return host_refuse(REFUSAL_NO_MEMORY);
  host_link_start();
  shared_files_start();
  freed_ranges_start();
  audit_start();
  thread_locals_note_thread();
  load_failures_start();
  variables_start();
  pools_start();
  loader_start();
  call_probes_install();
  cuda_start();
  exit_probes_start();
  signal_stack_give();
  faults_start();
  return true;
}

/* Must follow recorder_admit, whatever came of it. */
void recorder_finish_start(void) {
  record_recording(own_outer_pid == (u64)own_pid ? UNKNOWN : (u64)own_pid);
  is_attaching = false;
  release_fence();
  starting_thread = 0;
}

/* Not in a child that was forked meanwhile. */
static bool is_starting(void) { return starting_thread && starting_process == SYSCALL(SYS_GETPID); }

/* Other threads can run during a start: before glibc 2.34, or when the host of an attach dies in the middle. */
void platform_await_start(void) {
  while (is_starting() && starting_thread != SYSCALL(SYS_GETTID)) platform_yield();
  acquire_fence();
}

bool platform_is_wanted(void) {
  if (!settings.ends_with_host || is_starting()) return true;
  u64 now = monotonic_nanoseconds();
  if (now - host_last_seen < HOST_CHECK_NANOSECONDS) return true;
  host_last_seen = now;
  return !host_is_gone(&ticket);
}
