/* The connection to the host. Nothing here waits for long, or at all for a host that is gone. */
#include "linux.h"

#define ANSWER_PATIENCE_SECONDS 30
#define ATTACHED_PATIENCE_SECONDS 5 /* that host can be stopped without its program */
#define FILE_PATIENCE_SECONDS 1

enum { SOL_SOCKET = 1, SCM_RIGHTS = 1 };

typedef enum { MAIN_SOCKET, GREETING_SOCKET } HostSocket;

typedef struct {
  uptr length;
  int level, type, descriptor, padding;
} Rights;

typedef struct {
  uptr name[2];
  MemoryVector *parts;
  uptr part_count;
  Rights *rights;
  uptr rights_size, flags;
} Packet;

Ticket ticket TOUCHED_BY_EVERY_CHILD;
static u64 hosts_namespace;

/* From an inner PID namespace the host has no pid, and its user must do. One that is not mapped shows as nobody. */
static bool is_host(const Ticket *host, int pid, int user) {
  enum { NOBODY = 65534 };
  return pid ? pid == ticket_pid(host->host_pid) : user == 0 || (user != NOBODY && user == SYSCALL(SYS_GETEUID));
}

/* Returns -errno on failure: -ECONNREFUSED if the host is gone, or if another process has taken its address. */
static int connect_to_host(const Ticket *host, HostSocket which) {
  enum { AF_UNIX = 1, SOCK_SEQPACKET = 5, SO_PEERCRED = 17 };
  struct {
    u16 family;
    char name[1 + sizeof host->socket_name]; /* abstract, which leaves no file behind */
  } address = {AF_UNIX, ""};
  int peer[3] = {0, -1, -1}, peer_size = sizeof peer;
  bytes_copy(address.name + 1, host->socket_name, sizeof host->socket_name);
  if (which == GREETING_SOCKET) address.name[sizeof address.name - 1] = GREETING_SOCKET_MARK;
  int socket = SYSCALL(SYS_SOCKET, AF_UNIX, SOCK_SEQPACKET | O_NONBLOCK | O_CLOEXEC);
  if (socket < 0) return socket;
  int error = SYSCALL(SYS_CONNECT, socket, &address, sizeof address);
  if (!error) SYSCALL(SYS_GETSOCKOPT, socket, SOL_SOCKET, SO_PEERCRED, peer, &peer_size);
  if (is_host(host, peer[0], peer[1])) return socket;
  SYSCALL(SYS_CLOSE, socket);
  return error ? error : -ECONNREFUSED;
}

static u64 network_namespace(void) {
  FileStatus status;
  return SYSCALL(SYS_NEWFSTATAT, AT_FDCWD, "/proc/thread-self/ns/net", &status) == 0 ? status.inode : 0;
}

void host_link_start(void) { hosts_namespace = network_namespace(); }

/* From another network namespace, the socket of a host that is alive cannot be seen. */
bool host_is_gone(const Ticket *host) {
  int socket = connect_to_host(host, MAIN_SOCKET);
  if (socket >= 0) SYSCALL(SYS_CLOSE, socket);
  if (socket != -ECONNREFUSED) return false;
  return network_namespace() == hosts_namespace || SYSCALL(SYS_KILL, ticket_pid(host->host_pid), 0) == -ESRCH;
}

/* Passes `descriptor` along unless it is negative. Returns the connection, or a negative number. */
static int send_message(HostSocket which, Message *message, MemoryVector body, int descriptor) {
  enum { MSG_NOSIGNAL = 0x4000, RIGHTS_LENGTH = 20 };
  Rights rights = {RIGHTS_LENGTH, SOL_SOCKET, SCM_RIGHTS, descriptor, 0};
  MemoryVector parts[] = {{message, sizeof *message}, body};
  Packet packet = {{0, 0}, parts, COUNT(parts), &rights, descriptor < 0 ? 0 : sizeof rights, 0};
  bytes_copy(message->token, ticket.token, sizeof ticket.token);
  int socket = connect_to_host(&ticket, which);
  if (socket < 0 || SYSCALL(SYS_SENDMSG, socket, &packet, MSG_NOSIGNAL) > 0) return socket;
  SYSCALL(SYS_CLOSE, socket);
  return -1;
}

/* Closes the connection. Returns the answer's size, which is 0 if the host gives none, dies, or takes too long. */
static uptr await_answer(int socket, MemoryVector answer, Rights *rights, u64 seconds) {
  enum { POLLIN = 1, MSG_CMSG_CLOEXEC = 0x40000000 };
  Packet packet = {{0, 0}, &answer, 1, rights, rights ? sizeof *rights : 0, 0};
  int readable[2] = {socket, POLLIN};
  u64 time_left[2] = {seconds, 0};
  if (socket < 0) return 0;
  /* Unlike poll, this leaves alone what the kernel needs to resume a sleep that an attach has interrupted. */
  while (seconds && SYSCALL(SYS_PPOLL, readable, 1, time_left) == -EINTR) continue;
  i64 size = SYSCALL(SYS_RECVMSG, socket, &packet, MSG_CMSG_CLOEXEC);
  SYSCALL(SYS_CLOSE, socket);
  return size > 0 ? size : 0;
}

void host_tell(Message *message, int descriptor, bool waits) {
  MemoryVector nothing = {NULL, 0};
  await_answer(send_message(MAIN_SOCKET, message, nothing, descriptor), nothing, NULL,
               waits ? FILE_PATIENCE_SECONDS : 0);
}

/* The main socket wakes the host, so it serves only while the other is full, or not yet there. */
void host_greet(Message *message) {
  int socket = send_message(GREETING_SOCKET, message, (MemoryVector){NULL, 0}, -1);
  if (socket >= 0) SYSCALL(SYS_CLOSE, socket);
  else host_tell(message, -1, false);
}

/* Returns whether the answer came in full. */
bool host_ask(Message *message, MemoryVector question, MemoryVector answer) {
  u64 patience = ticket_pid(ticket.attached_pid) ? ATTACHED_PATIENCE_SECONDS : ANSWER_PATIENCE_SECONDS;
  return await_answer(send_message(MAIN_SOCKET, message, question, -1), answer, NULL, patience) == answer.size;
}

bool host_ask_briefly(Message *message, MemoryVector answer) {
  int socket = send_message(MAIN_SOCKET, message, (MemoryVector){NULL, 0}, -1);
  return await_answer(socket, answer, NULL, FILE_PATIENCE_SECONDS) == answer.size;
}

/* Tells the host why the recorder cannot start. Returns false, for its caller to pass on. */
bool host_refuse(u64 reason) {
  if (!records_active()) host_tell(&(Message){.kind = MESSAGE_REFUSAL, .values = {reason}}, -1, true);
  return false;
}

/* A new descriptor of the trace, or a negative number. */
int host_trace_file(void) {
  char byte;
  Rights rights = {.descriptor = -1};
  int socket = send_message(MAIN_SOCKET, &(Message){.kind = MESSAGE_TRACE_FILE}, (MemoryVector){NULL, 0}, -1);
  await_answer(socket, (MemoryVector){&byte, 1}, &rights, FILE_PATIENCE_SECONDS);
  return rights.descriptor;
}

void host_report_lost_records(void) {
  static int reported_in;
  if (reported_in == own_pid) return;
  reported_in = own_pid;
  host_tell(&(Message){.kind = MESSAGE_RECORDS_LOST}, -1, false);
}
