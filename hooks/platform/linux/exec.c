/* Records an exec, and gives the new program the gate's variables, also where it gets an environment of its own. */
#include "linux.h"

#define STACK_BUDGET 8192 /* a child of posix_spawn has a small stack */
#define SPAWNING_THREADS 1024

enum { AT_EMPTY_PATH = 0x1000 };

/* The arguments of execveat. */
typedef struct {
  int folder;
  const char *path;
  char **arguments, **environment;
  int flags;
} Request;

typedef struct {
  volatile uptr thread;
  MemoryVector memory;
} Room;

static char ticket_variable[sizeof TICKET_VARIABLE + sizeof(Ticket)];
static Room rooms[SPAWNING_THREADS];

/* The loader would complain on the program's stderr if the gate were out of reach, or of the wrong class. */
bool can_load_gate(const char *gate, int folder, const char *program) {
  enum { R_OK = 4 };
  char magic[6] = "";
  int file = SYSCALL(SYS_OPENAT, folder, program, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  SYSCALL(SYS_READ, file, magic, sizeof magic - 1);
  SYSCALL(SYS_CLOSE, file);
  return !text_equals(magic, "\177ELF\001") && may_access(gate, R_OK);
}

/* It is of another libtrace, which this program runs; or the program was started under one that has gone. */
static bool is_live_ticket(const char *variable) {
  if (!variable || text_length(variable) != text_length(TICKET_VARIABLE) + sizeof(Ticket)) return variable != NULL;
  return !host_is_gone((const Ticket *)(variable + text_length(TICKET_VARIABLE)));
}

static bool is_of_other_host(const char *variable) {
  const Ticket *other = (const Ticket *)(variable + text_length(TICKET_VARIABLE));
  return text_length((const char *)other) == sizeof ticket &&
         ticket_pid(other->host_pid) != ticket_pid(ticket.host_pid);
}

/* What a child of vfork maps stays in its parent. That thread waits for the exec, so its next child can use it again.
 */
static void *room_for(uptr size) {
  for (Room *room = rooms; room < rooms + SPAWNING_THREADS; room++) {
    if (room->thread != thread_pointer() && atomic_swap_if(&room->thread, 0, thread_pointer())) continue;
    if (room->memory.base && room->memory.size >= size) return room->memory.base;
    if (room->memory.base) own_memory_release(room->memory.base, room->memory.size);
    room->memory = (MemoryVector){platform_reserve(2 * size), 2 * size};
    return room->memory.base;
  }
  return platform_reserve(size);
}

static i64 execute(const Request *request, char **environment) {
  if (request->folder == AT_FDCWD && !request->flags)
    return SYSCALL(SYS_EXECVE, request->path, request->arguments, environment);
  return SYSCALL(SYS_EXECVEAT, request->folder, request->path, request->arguments, environment, request->flags);
}

/* Returns only on failure, with -errno. `program` is a path from the request's folder. */
static i64 execute_with_gate(const Request *request, const char *program) {
  enum { E2BIG = 7 };
  uptr on_stack[STACK_BUDGET / sizeof(uptr)];
  char **environment = request->environment, *old_ticket = find_variable(environment, TICKET_VARIABLE);
  if (!can_load_gate(settings.recorder_path, request->folder, program)) return execute(request, environment);
  char *preload = find_variable(environment, PRELOAD_VARIABLE);
  uptr count = count_variables(environment), list_size = (count + 3) * sizeof(char *);
  uptr size = list_size + text_length(preload ? preload : PRELOAD_VARIABLE) + text_length(settings.recorder_path) + 2;
  char **extended = size <= sizeof on_stack ? (char **)on_stack : room_for(size);
  if (!extended) return execute(request, environment);
  char *new_preload = (char *)extended + list_size,
       *end = text_append(new_preload, preload ? preload : PRELOAD_VARIABLE);
  text_append(preload ? text_append(end, ":") : end, settings.recorder_path);
  for (uptr index = 0; index < count; index++)
    extended[index] = environment[index] == preload      ? new_preload
                      : environment[index] == old_ticket ? ticket_variable
                                                         : environment[index];
  if (!preload) extended[count++] = new_preload;
  bytes_copy(text_append(ticket_variable, TICKET_VARIABLE), &ticket, sizeof ticket);
  if (!old_ticket) extended[count++] = ticket_variable;
  extended[count] = NULL;
  i64 error = execute(request, extended);
  return error == -E2BIG ? execute(request, environment) : error;
}

/* `name` is for the record. */
static void follow_exec(Call *call, const Request *request, const char *program, const char *name) {
  faults_await_fatal();
  cuda_record_counts();
  const char *given = find_variable(request->environment, TICKET_VARIABLE);
  bool has_ticket = is_live_ticket(given);
  record_exec(name, has_ticket && is_of_other_host(given));
  i64 error = has_ticket ? execute(request, request->environment) : execute_with_gate(request, program);
  record_exec_failure();
  *libc_errno() = -error;
  call_return(call, -1);
}

static void follow_exec_of_path(Call *call, const Request *request) {
  enum { X_OK = 1 };
  /* A search along PATH tries many that are not there. */
  if (SYSCALL(SYS_FACCESSAT, request->folder, request->path, X_OK) == 0)
    follow_exec(call, request, request->path, request->path);
}

static void follow_exec_of_descriptor(Call *call, const Request *request) {
  char link[DESCRIPTOR_LINK_SIZE], name[PATH_SIZE + 1];
  if (request->folder < 0 || !request->arguments || !request->environment) return; /* glibc has its own error */
  descriptor_link(request->folder, link);
  read_descriptor_path(request->folder, name);
  follow_exec(call, request, link, name[0] ? name : link);
}

static char **list_argument(const Call *call, int index) { return (char **)call_argument(call, index); }

void on_execve(Call *call) {
  Request request = {AT_FDCWD, (const char *)call_argument(call, 0), list_argument(call, 1), list_argument(call, 2), 0};
  if (is_followed()) follow_exec_of_path(call, &request);
}

void on_fexecve(Call *call) {
  Request request = {call_argument(call, 0), "", list_argument(call, 1), list_argument(call, 2), AT_EMPTY_PATH};
  if (is_followed()) follow_exec_of_descriptor(call, &request);
}

void on_execveat(Call *call) {
  char first;
  Request request = {call_argument(call, 0), (const char *)call_argument(call, 1), list_argument(call, 2),
                     list_argument(call, 3), call_argument(call, 4)};
  if (!is_followed() || !platform_read((uptr)request.path, &first, 1)) return;
  if (first) follow_exec_of_path(call, &request);
  else follow_exec_of_descriptor(call, &request);
}
