/*
 * Forks, new programs and the ends of processes. The recorder's variables are kept out of the program's environment,
 * and go only to a program that the host has found able to load it: dyld would kill any other.
 */
#include "darwin.h"

#include <spawn.h>
#include <sys/wait.h>

#define INSERT_VARIABLE "DYLD_INSERT_LIBRARIES"

typedef struct {
  char insert[4 * PATH_SIZE], ticket[sizeof TICKET_VARIABLE + PATH_SIZE];
} GateVariables;

void after_fork_in_child(void) {
  records_lose_other_threads();
  started_threads_after_fork();
  pools_start();
  calls_forget_others(system_thread_key());
  if (!settings.follows_children) records_stop();
  faults_after_fork();
  record_fork();
}

/* The first on PATH, as execvp would find it; or the name itself. */
static const char *find_program(const char *name, char found[2 * PATH_SIZE]) {
  const char *folders = text_basename(name) == name && text_length(name) < PATH_SIZE - 2 ? getenv("PATH") : NULL;
  for (const char *end; folders && *folders; folders = end + (*end == ':')) {
    for (end = folders; *end && *end != ':';) end++;
    bytes_copy(found, folders, smaller(end - folders, PATH_SIZE));
    text_append(text_append(found + smaller(end - folders, PATH_SIZE), end > folders ? "/" : ""), name);
    if (access(found, X_OK) == 0) return found;
  }
  return name;
}

/* `list` has room for three more than `given`. */
static char *const *with_gate(const char *path, bool replaces, char *const *given, char **list, GateVariables *gate) {
  KEEP_ERRNO;
  char resolved[PATH_SIZE], **next = list;
  u8 can_load = false;
  const char *others = variable_value(given, INSERT_VARIABLE);
  if (!path || !realpath(path, resolved) || (others && text_length(others) > 2 * PATH_SIZE)) return given;
  if (!host_ask(&(Message){.kind = MESSAGE_PROGRAM, .value = replaces}, resolved, &can_load, 1) || !can_load)
    return given;
  char *end = text_append(gate->insert, INSERT_VARIABLE "=");
  text_append(others ? text_append(text_append(end, others), ":") : end, settings.recorder_path);
  text_append(text_append(gate->ticket, TICKET_VARIABLE "="), host_address);
  for (char *const *entry = given; entry && *entry; entry++)
    if (!text_starts_with(*entry, INSERT_VARIABLE "=")) *next++ = *entry;
  *next++ = gate->insert;
  *next++ = gate->ticket;
  *next = NULL;
  return list;
}

WRAP(int, execve, (const char *path, char *const arguments[], char *const environment[])) {
  GateVariables gate;
  char *list[count_variables(environment) + 3];
  if (!path || access(path, X_OK) != 0) return execve(path, arguments, environment); /* one of a search along PATH */
  record_exec(path, false);
  execve(path, arguments, with_gate(path, true, environment, list, &gate));
  record_exec_failure();
  return -1;
}

WRAP(int, execv, (const char *path, char *const arguments[])) {
  return on_execve(path, arguments, platform_environment());
}

/* What the first try cannot start, such as a script with no #! line, is left to execvp. */
WRAP(int, execvp, (const char *name, char *const arguments[])) {
  char found[2 * PATH_SIZE];
  const char *path = name ? find_program(name, found) : NULL;
  if (path && text_basename(path) != path) on_execv(path, arguments);
  return execvp(name, arguments);
}

/* With POSIX_SPAWN_SETEXEC it is an exec: that is how the launcher of a framework build starts Python. */
static int spawn(typeof(posix_spawn) *original, const char *path, pid_t *pid, const char *name,
                 const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
                 char *const arguments[], char *const environment[]) {
  GateVariables gate;
  short flags = 0;
  char *list[count_variables(environment) + 3];
  if (attributes) posix_spawnattr_getflags(attributes, &flags);
  bool replaces = flags & POSIX_SPAWN_SETEXEC;
  if (replaces) record_exec(path, false);
  char *const *gated = with_gate(path, replaces, environment, list, &gate);
  int error = original(pid, name, actions, attributes, arguments, gated);
  if (replaces) record_exec_failure();
  return error;
}

WRAP(int, posix_spawn,
     (pid_t * pid, const char *path, const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
      char *const arguments[], char *const environment[])) {
  return spawn(posix_spawn, path, pid, path, actions, attributes, arguments, environment);
}

WRAP(int, posix_spawnp,
     (pid_t * pid, const char *name, const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
      char *const arguments[], char *const environment[])) {
  char found[2 * PATH_SIZE];
  return spawn(posix_spawnp, name ? find_program(name, found) : NULL, pid, name, actions, attributes, arguments,
               environment);
}

/* Only its parent learns how a process ended. */
WRAP(pid_t, waitpid, (pid_t pid, int *status, int options)) {
  pid_t child = waitpid(pid, status, options);
  if (child > 0 && status) record_wait_status(child, *status);
  return child;
}

WRAP(pid_t, wait4, (pid_t pid, int *status, int options, struct rusage *usage)) {
  pid_t child = wait4(pid, status, options, usage);
  if (child > 0 && status) record_wait_status(child, *status);
  return child;
}

WRAP(void, _exit, (int status)) {
  if (records_active()) references_check();
  record_exit(status & 255, NULL);
  _exit(status);
}
