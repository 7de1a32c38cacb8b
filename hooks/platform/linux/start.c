/* Starts recording. */
#include "linux.h"

Ticket ticket;
Settings settings;

/* Asks the host whether to trace this process, and puts the probes in. They do nothing until the recorder starts. */
bool recorder_admit(u64 flags, const LoaderDebug *debug) {
  Message arrival = {.kind = MESSAGE_ARRIVAL, .values = {flags}};
  if (!host_ask(&arrival, (MemoryVector){NULL, 0}, (MemoryVector){&settings, sizeof settings})) return false;
  if (libraries_prepare(debug)) return probes_install();
  host_refuse(libraries.slots ? REFUSAL_UNKNOWN_LOADER : REFUSAL_NO_MEMORY);
  return false;
}

void recorder_start(void) {
  own_pid = SYSCALL(SYS_GETPID);
  if (!records_start()) return host_refuse(REFUSAL_NO_MEMORY);
  record_bare("recording");
  processes_start();
  audit_start();
  load_failures_start();
  loader_start();
  exit_handlers_start();
  signal_stacks_start();
  faults_start();
}
