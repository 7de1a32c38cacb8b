/* Makes each new child known to the host, and finds the pid that it has there. */
#include "linux.h"

#define PID_BITS 22

/* Unless the program has mounted another, /proc still shows the host's namespace. */
static u64 pid_in_hosts_proc(void) {
  char digits[16] = "";
  FileStatus status;
  u64 pid = 0;
  if (SYSCALL(SYS_NEWFSTATAT, AT_FDCWD, "/proc", &status) < 0 || status.device != settings.proc_device) return 0;
  read_link("/proc/self", digits, sizeof digits - 1);
  for (const char *at = digits; *at; at++) pid = pid * 10 + *at - '0';
  return pid;
}

/* The connection itself proves to the host that this pid is the job's. */
u64 platform_introduce_child(void) {
  u64 pid = platform_process();
  /* A parent in an outer namespace shows as 0. */
  bool is_in_hosts_namespace = own_outer_pid == (u64)own_pid && SYSCALL(SYS_GETPPID) != 0;
  u64 outer = is_in_hosts_namespace ? pid : pid_in_hosts_proc();
  Message greeting = {.kind = MESSAGE_CHILD, .values = {!outer, clock_nanoseconds(CLOCK_BOOTTIME)}};
  if (outer) host_greet(&greeting);
  else if (!host_ask_briefly(&greeting, (MemoryVector){&outer, sizeof outer}))
    outer = (own_outer_pid % (1 << PID_BITS) + 1) << PID_BITS | pid; /* no process can have this one */
  return outer;
}
