/* Appends to the trace file, and to no other, whatever the program does with its descriptors. */
#include "linux.h"

#define HIGH_DESCRIPTOR 1023
#define SIZE_LIMIT_MARGIN 65536
#define RESERVE_PATIENCE_MILLISECONDS 2000

static volatile uptr kept_descriptor; /* 0 while there is none */
static FileStatus kept_file;          /* a later attach names another */

static bool is_trace_file(int descriptor, FileStatus *status) {
  return descriptor > 0 && SYSCALL(SYS_FSTAT, descriptor, status) == 0 && status->device == settings.trace_device &&
         status->inode == settings.trace_inode;
}

/* So that the program's own descriptors get the numbers that they would get untraced. Closes `low`. */
static int moved_high(int low) {
  enum { RLIMIT_NOFILE = 7 };
  int high = -1;
  i64 limit = soft_limit(RLIMIT_NOFILE);
  for (i64 floor = limit > HIGH_DESCRIPTOR ? HIGH_DESCRIPTOR : limit - 1; high < 0 && floor > 2;
       floor -= 1 + floor / 16)
    high = SYSCALL(SYS_FCNTL, low, F_DUPFD_CLOEXEC, floor);
  SYSCALL(SYS_CLOSE, low);
  return high;
}

static int open_trace_file(FileStatus *status) {
  int descriptor = open_path(settings.trace_path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
  if (descriptor < 0) descriptor = host_trace_file(); /* the program may run as another user, or see other folders */
  if (descriptor < 0) return -1;
  if (!descriptor || is_own_process()) descriptor = moved_high(descriptor); /* a child of vfork closes it at once */
  if (is_trace_file(descriptor, status)) {
    kept_file = *status;
    return descriptor;
  }
  SYSCALL(SYS_CLOSE, descriptor);
  return -1;
}

/* A write past the program's file-size limit would kill it with SIGXFSZ. The margin is for other writers. */
static bool has_room_for(const FileStatus *status, uptr length, Urgency urgency) {
  enum { RLIMIT_FSIZE = 1 };
  u64 system_limit = soft_limit(RLIMIT_FSIZE), size = status->size + (urgency == ROUTINE_RECORD ? 0 : length);
  return size < size_allowed(urgency, system_limit) && size + SIZE_LIMIT_MARGIN < system_limit;
}

/* Returns false only if another process holds the lock. A file system may have none. */
static bool set_file_lock(int descriptor, short type) {
  enum { F_SETLK = 6, ERROR_AGAIN = 11, ERROR_ACCESS = 13 };
  struct {
    short type, whence;
    i64 start, length, pid;
  } lock = {type, 0, 0, 1, 0};
  i64 result = SYSCALL(SYS_FCNTL, descriptor, F_SETLK, &lock);
  return result != -ERROR_AGAIN && result != -ERROR_ACCESS;
}

/* Processes that crash together take turns, or each would find room for its own backlog. */
static void await_reserve(int descriptor, FileStatus *status) {
  enum { F_WRLCK = 1 };
  for (int waited = 0; !set_file_lock(descriptor, F_WRLCK) && waited < RESERVE_PATIENCE_MILLISECONDS; waited++)
    sleep_microseconds(1000);
  SYSCALL(SYS_FSTAT, descriptor, status);
}

bool platform_is_child_of_host(void) { return (u64)SYSCALL(SYS_GETPPID) == settings.host_pid; }

void platform_report_loss(void) { host_report_lost_records(); }

bool platform_append(const char *text, uptr length, Urgency urgency) {
  enum { F_UNLCK = 2 };
  FileStatus status;
  int kept = kept_descriptor, descriptor = kept;
  bool is_temporary = false;
  if (!is_trace_file(descriptor, &status)) {
    descriptor = open_trace_file(&status);
    /* A child of vfork shares this memory with its parent, but not its descriptors. */
    is_temporary =
        descriptor >= 0 && !(is_own_process() && atomic_swap_if(&kept_descriptor, kept, descriptor) == (uptr)kept);
  }
  bool uses_reserve = descriptor >= 0 && urgency != ROUTINE_RECORD;
  if (uses_reserve) await_reserve(descriptor, &status);
  bool is_full = descriptor >= 0 && !has_room_for(&status, length, urgency);
  if (descriptor < 0 || (!is_full && SYSCALL(SYS_WRITE, descriptor, text, length) != (i64)length))
    platform_report_loss();
  if (uses_reserve) set_file_lock(descriptor, F_UNLCK);
  if (is_temporary) SYSCALL(SYS_CLOSE, descriptor);
  return !is_full;
}

void platform_close_trace(void) {
  FileStatus status;
  uptr kept = kept_descriptor;
  if (!kept || !is_own_process() || atomic_swap_if(&kept_descriptor, kept, 0) != kept) return;
  if (SYSCALL(SYS_FSTAT, kept, &status) == 0 && status.device == kept_file.device && status.inode == kept_file.inode)
    SYSCALL(SYS_CLOSE, kept);
}
