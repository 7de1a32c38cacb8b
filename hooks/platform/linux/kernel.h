/* The system calls and glibc structures that the recorder uses, as they are on every processor. */
#ifndef LIBTRACE_KERNEL_H
#define LIBTRACE_KERNEL_H

#include "../../arch/linux.h"

enum { SIG_DFL, SIG_IGN };
enum { SIG_BLOCK, SIG_UNBLOCK, SIG_SETMASK };
enum { F_DUPFD_CLOEXEC = 1030, AT_FDCWD = -100 };
enum { PROT_NONE = 0, PROT_READ = 1, PROT_WRITE = 2, PROT_EXEC = 4 };
enum { ESRCH = 3, EINTR = 4, EAGAIN = 11, ECONNREFUSED = 111 };
enum { O_RDONLY = 0, O_WRONLY = 1, O_NOCTTY = 0400, O_APPEND = 02000, O_NONBLOCK = 04000, O_CLOEXEC = 02000000 };
enum {
  SIGILL = 4,
  SIGTRAP = 5,
  SIGABRT = 6,
  SIGBUS = 7,
  SIGFPE = 8,
  SIGKILL = 9,
  SIGSEGV = 11,
  SIGTERM = 15,
  SIGSYS = 31,
  SIGNAL_LIMIT = 65
};
enum { SA_SIGINFO = 4, SA_RESTORER = 0x04000000, SA_ONSTACK = 0x08000000, SA_RESTART = 0x10000000 };
#define SIGTERM_BIT (1ull << (SIGTERM - 1)) /* in a set of signals */
#define SA_RESETHAND 0x80000000u

typedef struct {
  void *base;
  uptr size;
} MemoryVector;

typedef struct {
  uptr handler, flags, restorer, mask;
} KernelAction;

/* glibc's struct sigaction. */
typedef struct {
  uptr handler;
  u64 mask[16];
  u32 flags;
  uptr restorer;
} Action;

typedef struct {
  int signal, error, code, padding;
  union {
    uptr address;
    struct {
      int pid, uid, status;
    } process;
    struct {
      uptr sender, value;
    } queued;
  } source;
} SignalInfo;

typedef struct {
  i64 tag;
  uptr value;
} DynamicEntry;

typedef struct LoaderEntry {
  uptr base;
  char *name;
  DynamicEntry *dynamic;
  struct LoaderEntry *next, *previous;
} LinkMap;

enum { RT_CONSISTENT, RT_ADD, RT_DELETE };

typedef struct LoaderDebug {
  int version;
  LinkMap *first;
  uptr notify;
  int state;
  uptr loader_base;
  struct LoaderDebug *next_namespace; /* from version 2 */
} LoaderDebug;

#define SYSCALL(...) SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYSCALL_PADDED(number, a, b, c, d, e, f, ...)                                                                  \
  system_call(number, (uptr)(a), (uptr)(b), (uptr)(c), (uptr)(d), (uptr)(e), (uptr)(f))

static inline int open_path(const char *path, int flags) { return SYSCALL(SYS_OPENAT, AT_FDCWD, path, flags); }

static inline bool may_access(const char *path, int mode) { return SYSCALL(SYS_FACCESSAT, AT_FDCWD, path, mode) == 0; }

static inline i64 read_link(const char *link, char *target, uptr size) {
  return SYSCALL(SYS_READLINKAT, AT_FDCWD, link, target, size);
}

enum { CLOCK_MONOTONIC = 1, CLOCK_BOOTTIME = 7 };

static inline u64 clock_nanoseconds(int clock) {
  u64 time[2] = {0, 0};
  SYSCALL(SYS_CLOCK_GETTIME, clock, time);
  return time[0] * 1000000000 + time[1];
}

static inline u64 monotonic_nanoseconds(void) { return clock_nanoseconds(CLOCK_MONOTONIC); }

static inline void sleep_microseconds(u64 microseconds) {
  u64 time[2] = {0, microseconds * 1000};
  SYSCALL(SYS_NANOSLEEP, time);
}

#endif
