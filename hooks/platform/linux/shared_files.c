/* Hands each library's file to the host, so that its symbols can be read after a JIT has deleted or rewritten it. */
#include "linux.h"

#define FILES_REMEMBERED 512

static struct {
  u64 shared[FILES_REMEMBERED], awaited[FILES_REMEMBERED];
} files;

void shared_files_start(void) { files = (typeof(files)){0}; }

static bool is_first_time(u64 *seen, u64 file) {
  bool first = seen[file % FILES_REMEMBERED] != file;
  seen[file % FILES_REMEMBERED] = file;
  return first;
}

/* Returns the file's number. */
u64 share_file(int descriptor) {
  FileStatus status;
  if (SYSCALL(SYS_FSTAT, descriptor, &status) < 0) return 0;
  u64 modified = status.modified[0] * 1000000000 + status.modified[1];
  u64 file = file_number(status.device, status.inode, status.size, modified);
  Message message = {.kind = MESSAGE_FILE_MAPPED, .values = {file, status.size, modified}};
  if (is_first_time(files.shared, file)) host_tell(&message, descriptor, false);
  return file;
}

/* The program may write over a file that is unmapped. This waits, once a file, while the host copies its symbols. */
void await_symbols(u64 file) {
  Message message = {.kind = MESSAGE_FILE_UNMAPPED, .values = {file}};
  if (file && is_first_time(files.awaited, file)) host_tell(&message, -1, true);
}
