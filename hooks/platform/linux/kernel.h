/* The x86-64 Linux system calls and glibc structures that the recorder uses. */
#ifndef LIBTRACE_KERNEL_H
#define LIBTRACE_KERNEL_H

#include "../../types.h"

enum {
  SYS_READ = 0,
  SYS_WRITE = 1,
  SYS_OPEN = 2,
  SYS_CLOSE = 3,
  SYS_STAT = 4,
  SYS_FSTAT = 5,
  SYS_MMAP = 9,
  SYS_MPROTECT = 10,
  SYS_MUNMAP = 11,
  SYS_RT_SIGACTION = 13,
  SYS_RT_SIGPROCMASK = 14,
  SYS_WRITEV = 20,
  SYS_ACCESS = 21,
  SYS_SCHED_YIELD = 24,
  SYS_MINCORE = 27,
  SYS_MADVISE = 28,
  SYS_NANOSLEEP = 35,
  SYS_GETPID = 39,
  SYS_SOCKET = 41,
  SYS_CONNECT = 42,
  SYS_SENDMSG = 46,
  SYS_RECVMSG = 47,
  SYS_GETSOCKOPT = 55,
  SYS_EXECVE = 59,
  SYS_KILL = 62,
  SYS_FCNTL = 72,
  SYS_READLINK = 89,
  SYS_GETRLIMIT = 97,
  SYS_GETPPID = 110,
  SYS_SIGALTSTACK = 131,
  SYS_GETTID = 186,
  SYS_SCHED_GETAFFINITY = 204,
  SYS_GETDENTS64 = 217,
  SYS_CLOCK_GETTIME = 228,
  SYS_TGKILL = 234,
  SYS_PPOLL = 271,
  SYS_RT_TGSIGQUEUEINFO = 297,
  SYS_PROCESS_VM_READV = 310,
  SYS_MEMFD_CREATE = 319
};
enum { SIG_BLOCK, SIG_UNBLOCK, SIG_SETMASK };
enum { F_DUPFD_CLOEXEC = 1030 };
enum { PROT_NONE = 0, PROT_READ = 1, PROT_WRITE = 2, PROT_EXEC = 4 };
enum { ESRCH = 3, EINTR = 4, ECONNREFUSED = 111 };
enum { O_RDONLY = 0, O_WRONLY = 1, O_NOCTTY = 0400, O_APPEND = 02000, O_NONBLOCK = 04000, O_CLOEXEC = 02000000 };
enum { SIGILL = 4, SIGTRAP = 5, SIGABRT = 6, SIGBUS = 7, SIGFPE = 8, SIGSEGV = 11, SIGSYS = 31, SIGNAL_LIMIT = 65 };
enum { SA_SIGINFO = 4, SA_RESTORER = 0x04000000, SA_ONSTACK = 0x08000000 };
#define SA_RESETHAND 0x80000000u

typedef struct {
  u64 device, inode, links;
  u32 mode, owner[3];
  u64 special_device, size, block_size, blocks, accessed[2], modified[2], changed[2], reserved[3];
} FileStatus;

typedef struct {
  void *base;
  uptr size;
} MemoryVector;

typedef struct {
  uptr handler, flags, restorer, mask;
} KernelAction;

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
  uptr flags, link, stack[3];
  uptr r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, eflags, segments, error;
} SignalContext;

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

/* Returns the kernel's result, which is -errno on failure. The program's errno is never touched. */
static inline i64 system_call(i64 number, uptr first, uptr second, uptr third, uptr fourth, uptr fifth, uptr sixth) {
  register uptr r10 __asm__("r10") = fourth, r8 __asm__("r8") = fifth, r9 __asm__("r9") = sixth;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}
#define SYSCALL(...) SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYSCALL_PADDED(number, a, b, c, d, e, f, ...)                                                                  \
  system_call(number, (uptr)(a), (uptr)(b), (uptr)(c), (uptr)(d), (uptr)(e), (uptr)(f))

static inline u64 monotonic_nanoseconds(void) {
  u64 time[2] = {0, 0};
  SYSCALL(SYS_CLOCK_GETTIME, 1, time);
  return time[0] * 1000000000 + time[1];
}

static inline void sleep_microseconds(u64 microseconds) {
  u64 time[2] = {0, microseconds * 1000};
  SYSCALL(SYS_NANOSLEEP, time);
}

#endif
