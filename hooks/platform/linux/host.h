/* How the gate and the recorder talk to the libtrace process, "the host". capture/linux/protocol.py is the other side.
 */
#ifndef LIBTRACE_HOST_H
#define LIBTRACE_HOST_H

#include "kernel.h"

#define TICKET_VARIABLE "LIBTRACE_GATE="

/* The value of LIBTRACE_GATE. */
typedef struct {
  char children; /* the first letter of none, python or all */
  char host_pid[10];
  char socket_name[25];
  char token[32];
} Ticket;

enum { MESSAGE_GATE = 1, MESSAGE_FILE_MAPPED, MESSAGE_FILE_UNMAPPED, MESSAGE_RECORDS_LOST };
enum { GATE_HAS_PYTHON = 1, GATE_HAS_GLIBC = 2, GATE_HAS_SANITIZER = 4 };

typedef struct {
  char token[32];
  u64 kind;
  u64 values[3];
} Message;

/* Calls a function of four arguments, then `after` with its result and them. */
typedef void AfterCall(i64 result, uptr first, uptr second, uptr third);
typedef i64 Relay(uptr, uptr, uptr, uptr, i64 (*function)(uptr, uptr, uptr, uptr), AfterCall *after);

/* What the gate gives the recorder as it starts it. */
typedef struct {
  const Ticket *ticket;
  char ***environment;
  const LinkMap *gate;
  const LinkMap *last_before_frida;
  Relay *relay;
} Handover;

static inline int ticket_host_pid(const Ticket *ticket) {
  int pid = 0;
  for (int index = 0; index < COUNT(ticket->host_pid); index++) pid = pid * 10 + ticket->host_pid[index] - '0';
  return pid;
}

/* The pid at the other end, or 0. */
static inline int socket_peer(int socket) {
  enum { SOL_SOCKET = 1, SO_PEERCRED = 17 };
  int peer[3], peer_size = sizeof peer;
  peer[0] = 0;
  SYSCALL(SYS_GETSOCKOPT, socket, SOL_SOCKET, SO_PEERCRED, peer, &peer_size);
  return peer[0];
}

/* Never blocks. Returns a negative number if the host is gone, or if another process has taken its address. */
static inline int host_connect(const Ticket *ticket) {
  enum { AF_UNIX = 1, SOCK_SEQPACKET = 5 };
  struct {
    u16 family;
    char name[1 + sizeof ticket->socket_name];
  } address;
  address.family = AF_UNIX;
  address.name[0] = 0; /* an abstract address leaves no file behind */
  for (int index = 0; index < COUNT(ticket->socket_name); index++) address.name[1 + index] = ticket->socket_name[index];
  int socket = SYSCALL(SYS_SOCKET, AF_UNIX, SOCK_SEQPACKET | O_NONBLOCK | O_CLOEXEC);
  if (socket < 0) return socket;
  if (SYSCALL(SYS_CONNECT, socket, &address, sizeof address) == 0 && socket_peer(socket) == ticket_host_pid(ticket))
    return socket;
  SYSCALL(SYS_CLOSE, socket);
  return -1;
}

/* Passes `descriptor` along unless it is negative. */
static inline bool host_send(int socket, const Ticket *ticket, Message *message, int descriptor) {
  enum { MSG_NOSIGNAL = 0x4000 };
  struct {
    uptr length;
    int level, type, descriptor, padding;
  } rights = {20, 1, 1, descriptor, 0};
  MemoryVector body = {message, sizeof *message};
  uptr header[7] = {0, 0, (uptr)&body, 1, (uptr)&rights, descriptor < 0 ? 0 : sizeof rights, 0};
  for (int index = 0; index < COUNT(ticket->token); index++) message->token[index] = ticket->token[index];
  return SYSCALL(SYS_SENDMSG, socket, header, MSG_NOSIGNAL) == sizeof *message;
}

/* Returns 0 if the host closes the connection without a word, dies, or takes too long. */
static inline u64 host_await_reply(int socket, int milliseconds) {
  u64 reply = 0, now, deadline = monotonic_nanoseconds() + (u64)milliseconds * 1000000;
  while ((now = monotonic_nanoseconds()) < deadline) {
    int readable[2] = {socket, 1};
    if (SYSCALL(SYS_POLL, readable, 1, (deadline - now) / 1000000 + 1) > 0)
      return SYSCALL(SYS_READ, socket, &reply, sizeof reply) == sizeof reply ? reply : 0;
  }
  return 0;
}

#endif
