/*
 * Frida leaves threads, descriptors and an ignored SIGPIPE in the process. They would make Python warn at fork, make
 * unshare fail, and write into files that reuse their numbers. The probes need none of them, so they are removed.
 */
#include "gate.h"

#define SIGNAL_CANCEL 32 /* glibc's own: the only signals that Frida's threads do not block */
#define SIGNAL_SETXID 33
#define IDS_REMEMBERED 4096
#define STACK_WORDS_SEARCHED 128
#define POLL_MICROSECONDS 200
#define PATIENCE_NANOSECONDS 5000000000ull

extern u32 __nptl_nthreads WEAK;

typedef struct {
  int count; /* -1 if the list could not be read in full */
  int ids[IDS_REMEMBERED];
} IdList;

static IdList threads_before, descriptors_before, now;
static const LinkMap *frida;
static KernelAction actions_before[SIGNAL_LIMIT];

/* Lists the numbers in a folder of /proc. */
static void list_ids(const char *path, IdList *list, bool lists_descriptors) {
  enum { ENTRY_LENGTH = 16, ENTRY_NAME = 19 };
  char entries[2048] __attribute__((aligned(8)));
  i64 size = -1;
  int folder = SYSCALL(SYS_OPEN, path, O_RDONLY | O_CLOEXEC);
  list->count = 0;
  while (folder >= 0 && list->count < IDS_REMEMBERED && (size = SYSCALL(SYS_GETDENTS64, folder, entries, 2048)) > 0) {
    for (i64 at = 0; at < size && list->count < IDS_REMEMBERED; at += *(u16 *)(entries + at + ENTRY_LENGTH)) {
      const char *digit = entries + at + ENTRY_NAME;
      int id = 0;
      if (*digit == '.') continue;
      while (*digit) id = id * 10 + *digit++ - '0';
      if (!lists_descriptors || id != folder) list->ids[list->count++] = id;
    }
  }
  if (size != 0) list->count = -1;
  SYSCALL(SYS_CLOSE, folder);
}

static bool is_listed(const IdList *list, int id) {
  for (int index = 0; index < list->count; index++)
    if (list->ids[index] == id) return true;
  return false;
}

bool has_one_thread(void) {
  list_ids("/proc/self/task", &now, false);
  return now.count == 1;
}

void remember_process(void) {
  list_ids("/proc/self/task", &threads_before, false);
  list_ids("/proc/self/fd", &descriptors_before, true);
  for (int signal = 1; signal < SIGNAL_LIMIT; signal++)
    SYSCALL(SYS_RT_SIGACTION, signal, NULL, &actions_before[signal], 8);
}

static void list_added(const char *path, const IdList *before, bool lists_descriptors) {
  int added = 0;
  list_ids(path, &now, lists_descriptors);
  for (int index = 0; index < now.count; index++)
    if (!is_listed(before, now.ids[index])) now.ids[added++] = now.ids[index];
  if (now.count > 0) now.count = added;
}

/* Threads are listed in the order of their creation. */
static void list_added_threads(void) { list_added("/proc/self/task", &threads_before, false); }

static void list_added_descriptors(void) { list_added("/proc/self/fd", &descriptors_before, true); }

/*
 * Frida's first thread must end by itself and say goodbye, or the host seizes the running program again to tidy up.
 * It does so once its connection to the host has nothing more to read.
 */
static void dismiss_first_thread(int host_pid, u64 deadline) {
  enum { SHUT_RD = 0 };
  bool was_connected = false;
  list_added_threads();
  if (now.count <= 0) return;
  int first = now.ids[0];
  list_added_descriptors();
  for (int index = 0; index < now.count; index++)
    if (socket_peer(now.ids[index]) == host_pid) was_connected |= SYSCALL(SYS_SHUTDOWN, now.ids[index], SHUT_RD) == 0;
  while (was_connected && SYSCALL(SYS_TGKILL, SYSCALL(SYS_GETPID), first, 0) == 0 && monotonic_nanoseconds() < deadline)
    sleep_microseconds(POLL_MICROSECONDS);
}

/* Before glibc 2.34, other constructors run ahead of the gate, and their threads may have started more meanwhile. */
static bool was_called_by_frida(const uptr *stack) {
  if (threads_before.count == 1) return true;
  for (int word = 0; frida && word < STACK_WORDS_SEARCHED; word++)
    if (stack[word] >= frida->base && stack[word] < (uptr)frida->dynamic) return true;
  return false;
}

/* A thread that was interrupted in a system call is idle, and holds none of the C library's locks. */
static void exit_if_idle(int signal, SignalInfo *info, SignalContext *context) {
  enum { SYSCALL_INSTRUCTION = 0x050f };
  (void)signal, (void)info;
  if ((i64)context->rax != -EINTR || *(u16 *)(context->rip - 2) != SYSCALL_INSTRUCTION) return;
  if (!was_called_by_frida((const uptr *)context->rsp)) return;
  /* glibc calls exit() when its count of threads reaches zero. */
  if (&__nptl_nthreads) __atomic_fetch_sub(&__nptl_nthreads, 1, __ATOMIC_SEQ_CST);
  SYSCALL(SYS_EXIT, 0);
}

__asm__(
    ".text\n.globl return_from_signal\n.hidden return_from_signal\nreturn_from_signal:\n mov $15, %eax\n syscall\n");

/* Returns whether every thread that the injection added is gone. */
static bool end_added_threads(u64 deadline) {
  KernelAction previous, ending = {(uptr)exit_if_idle, SA_SIGINFO | SA_RESTORER, (uptr)return_from_signal, 0};
  SYSCALL(SYS_RT_SIGACTION, SIGNAL_CANCEL, &ending, &previous, 8);
  for (list_added_threads(); now.count > 0 && monotonic_nanoseconds() < deadline; list_added_threads()) {
    for (int index = 0; index < now.count; index++)
      SYSCALL(SYS_TGKILL, SYSCALL(SYS_GETPID), now.ids[index], SIGNAL_CANCEL);
    sleep_microseconds(POLL_MICROSECONDS);
  }
  if (now.count == 0) SYSCALL(SYS_RT_SIGACTION, SIGNAL_CANCEL, &previous, NULL, 8);
  return now.count == 0;
}

static void restore_signal_actions(void) {
  for (int signal = 1; signal < SIGNAL_LIMIT; signal++) {
    KernelAction action = actions_before[signal];
    SYSCALL(SYS_RT_SIGACTION, signal, NULL, &action, 8);
    /* Setting an action discards a pending signal that it ignores, so only changed ones are set. */
    if (signal != SIGNAL_CANCEL && signal != SIGNAL_SETXID && action.handler != actions_before[signal].handler)
      SYSCALL(SYS_RT_SIGACTION, signal, &actions_before[signal], NULL, 8);
  }
}

void restore_process(int host_pid, const LinkMap *last_before_frida) {
  u64 deadline = monotonic_nanoseconds() + PATIENCE_NANOSECONDS;
  if (threads_before.count > 0 && descriptors_before.count >= 0) {
    frida = last_before_frida->next;
    dismiss_first_thread(host_pid, deadline);
    /* Where the program had threads already, a new descriptor may be theirs. */
    if (end_added_threads(deadline) && threads_before.count == 1) {
      list_added_descriptors();
      for (int index = 0; index < now.count; index++) SYSCALL(SYS_CLOSE, now.ids[index]);
    }
  }
  restore_signal_actions();
}
