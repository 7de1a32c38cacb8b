/* Keeps the program safe from the host's death, while the host has its hands on it. */
#include "gate.h"

#define HOST_PATIENCE_MILLISECONDS 30000

static void *way_back[5];
static i64 waiting_thread;
static bool was_sent_sigsegv;

/* Frida makes this thread call functions that return to a bad address, and catches the fault. A dead host does not. */
static void on_fault(int signal, SignalInfo *info, SignalContext *context) {
  KernelAction default_action = {0, 0, 0, 0};
  (void)context;
  if (info->code <= 0) was_sent_sigsegv = true;
  else if (SYSCALL(SYS_GETTID) == waiting_thread) __builtin_longjmp(way_back, 1);
  else SYSCALL(SYS_RT_SIGACTION, signal, &default_action, NULL, 8);
}

static __attribute__((noinline)) u64 ask_host(int socket, const Ticket *ticket, Message *message) {
  if (__builtin_setjmp(way_back)) return 0;
  return host_send(socket, ticket, message, -1) ? host_await_reply(socket, HOST_PATIENCE_MILLISECONDS) : 0;
}

u64 await_injection(int socket, const Ticket *ticket, Message *message) {
  KernelAction previous, recovery = {(uptr)on_fault, SA_SIGINFO | SA_RESTORER, (uptr)return_from_signal, 0};
  u64 sigsegv = 1ull << (SIGSEGV - 1);
  waiting_thread = SYSCALL(SYS_GETTID);
  SYSCALL(SYS_RT_SIGACTION, SIGSEGV, &recovery, &previous, 8);
  SYSCALL(SYS_RT_SIGPROCMASK, SIG_UNBLOCK, &sigsegv, NULL, 8);
  u64 start = ask_host(socket, ticket, message);
  SYSCALL(SYS_RT_SIGPROCMASK, SIG_BLOCK, &sigsegv, NULL, 8);
  SYSCALL(SYS_RT_SIGACTION, SIGSEGV, &previous, NULL, 8);
  if (was_sent_sigsegv) SYSCALL(SYS_TGKILL, SYSCALL(SYS_GETPID), waiting_thread, SIGSEGV);
  return start;
}

/* Frida's agent reports a lost host on the program's own streams. `saved` gets copies of stdout and stderr. */
void mute_output(int socket, int saved[2]) {
  for (int stream = 1; stream <= 2; stream++)
    saved[stream - 1] = stream == socket ? -1 : SYSCALL(SYS_FCNTL, stream, F_DUPFD_CLOEXEC, 3);
  int null = SYSCALL(SYS_OPEN, "/dev/null", O_WRONLY | O_CLOEXEC);
  for (int stream = 1; stream <= 2; stream++)
    if (saved[stream - 1] >= 0) SYSCALL(SYS_DUP2, null, stream);
  SYSCALL(SYS_CLOSE, null);
}

void unmute_output(const int saved[2]) {
  for (int stream = 1; stream <= 2; stream++) {
    if (saved[stream - 1] < 0) continue;
    SYSCALL(SYS_DUP2, saved[stream - 1], stream);
    SYSCALL(SYS_CLOSE, saved[stream - 1]);
  }
}
