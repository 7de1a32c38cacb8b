/* What the recorder says to the libtrace process, "the host". capture/linux/protocol.py is the other side. */
#ifndef LIBTRACE_HOST_H
#define LIBTRACE_HOST_H

#include "../../runtimes/runtimes.h"
#include "kernel.h"

#define TICKET_VARIABLE "LIBTRACE_GATE="
#define GREETING_SOCKET_MARK '+' /* in place of the last letter of the main socket's name */
#define PATH_SIZE 4096

/* The value of LIBTRACE_GATE. */
typedef struct {
  char children; /* the first letter of none, python or all */
  char host_pid[10];
  char attached_pid[10]; /* zeros for a run */
  char socket_name[25];
  char token[32];
} Ticket;

enum {
  MESSAGE_ARRIVAL = 1,
  MESSAGE_PROBES,
  MESSAGE_REFUSAL,
  MESSAGE_TRACE_FILE,
  MESSAGE_FILE_MAPPED,
  MESSAGE_FILE_UNMAPPED,
  MESSAGE_RECORDS_LOST,
  MESSAGE_CHILD,
  MESSAGE_ENDING
};
enum { ARRIVAL_HAS_PYTHON = 1, ARRIVAL_HAS_GLIBC = 2, ARRIVAL_BY_ATTACH = 4 };
enum { REFUSAL_UNKNOWN_LOADER = 1, REFUSAL_NO_MEMORY, REFUSAL_CODE_IS_SEALED };

/* One to a connection. The answer, if there is one, comes back on it. */
typedef struct {
  char token[32];
  u64 kind;
  u64 values[3];
} Message;

static inline int ticket_pid(const char digits[10]) {
  int pid = 0;
  for (int index = 0; index < 10; index++) pid = pid * 10 + digits[index] - '0';
  return pid;
}

#endif
