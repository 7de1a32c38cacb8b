/* Starts recording. The gate calls this on the program's main thread, once Frida's own threads are gone. */
#include "linux.h"

void recorder_start(const Handover *handover) {
  ticket = *handover->ticket;
  own_pid = SYSCALL(SYS_GETPID);
  if (!records_start()) return;
  record_bare("recording");
  environment_hide(handover);
  processes_start(handover);
  audit_start();
  loader_start(handover);
  exit_handlers_start();
  signal_stacks_start();
  faults_start();
}
