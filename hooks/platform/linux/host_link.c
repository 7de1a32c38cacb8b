/* Hands each library's file to the host, so that its symbols can be read after a JIT has deleted or rewritten it. */
#include "linux.h"

#define FILES_REMEMBERED 512
#define SYMBOLS_PATIENCE_MILLISECONDS 1000

typedef struct {
  u64 shared[FILES_REMEMBERED], awaited[FILES_REMEMBERED];
  int reported_loss_in;
} HostLink;
STATE(HostLink, host_link);

static void tell_host(Message *message, int descriptor, int patience) {
  int socket = host_connect(&ticket);
  if (socket < 0) return;
  if (host_send(socket, &ticket, message, descriptor) && patience) host_await_reply(socket, patience);
  SYSCALL(SYS_CLOSE, socket);
}

static bool is_first_time(u64 *seen, u64 file) {
  bool first = seen[file % FILES_REMEMBERED] != file;
  seen[file % FILES_REMEMBERED] = file;
  return first;
}

static u64 mix(u64 hash, u64 value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15ull;
  return hash ^ (hash >> 29);
}

/* Returns a number that names this version of this file, small enough for any JSON reader. */
u64 host_share_file(int descriptor) {
  FileStatus status;
  if (SYSCALL(SYS_FSTAT, descriptor, &status) < 0) return 0;
  u64 modified = status.modified[0] * 1000000000 + status.modified[1];
  u64 file = mix(mix(mix(mix(0, status.device), status.inode), status.size), modified) >> 11;
  Message message = {{0}, MESSAGE_FILE_MAPPED, {file, status.size, modified}};
  if (is_first_time(host_link.shared, file)) tell_host(&message, descriptor, 0);
  return file;
}

/* Once it is unmapped, the program may write over the file. This waits, once a file, while the host copies its symbols.
 */
void host_await_symbols(u64 file) {
  Message message = {{0}, MESSAGE_FILE_UNMAPPED, {file, 0, 0}};
  if (file && is_first_time(host_link.awaited, file)) tell_host(&message, -1, SYMBOLS_PATIENCE_MILLISECONDS);
}

void host_report_lost_records(void) {
  Message message = {{0}, MESSAGE_RECORDS_LOST, {0, 0, 0}};
  if (host_link.reported_loss_in == own_pid) return;
  host_link.reported_loss_in = own_pid;
  tell_host(&message, -1, 0);
}
