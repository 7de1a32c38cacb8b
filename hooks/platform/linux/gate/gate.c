/*
 * The gate: a preloaded library that holds a new process until the host has put the recorder in.
 *
 * It is linked with -z initfirst, so it runs before every other constructor, while the process has one thread.
 * It links against nothing, so one build loads into any x86-64 program.
 */
#include "gate.h"

extern char **environ WEAK;
extern LoaderDebug _r_debug WEAK;
extern void Py_Initialize(void) WEAK;
extern void gnu_get_libc_version(void) WEAK;
extern void __asan_init(void) WEAK;
extern void __tsan_init(void) WEAK;
extern void _dl_mcount(void) WEAK;
extern DynamicEntry _DYNAMIC[] __attribute__((visibility("hidden")));

/* AddressSanitizer refuses to start behind a preloaded library, unless told that it is harmless. */
EXPORTED const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

static const char *after_prefix(const char *text, const char *prefix) {
  while (*prefix)
    if (*text++ != *prefix++) return NULL;
  return text;
}

static const Ticket *find_ticket(char **environment) {
  for (; environment && *environment; environment++) {
    const char *value = after_prefix(*environment, TICKET_VARIABLE);
    uptr length = 0;
    while (value && value[length]) length++;
    if (length == sizeof(Ticket)) return (const Ticket *)value;
  }
  return NULL;
}

static bool is_libc(const LinkMap *map) {
  for (const char *at = map->name; *at; at++)
    if (after_prefix(at, "/libc.so.")) return true;
  return false;
}

/* Frida's dlopen would otherwise be the first to run libc's constructors, with no arguments and no environment. */
static void initialize_libc(int argc, char **argv, char **environment) {
  enum { DT_INIT = 12, DT_INIT_ARRAY = 25, DT_INIT_ARRAYSZ = 27 };
  typedef void Constructor(int, char **, char **);
  const LinkMap *map = _r_debug.first;
  uptr array = 0, size = 0;
  while (map && !is_libc(map)) map = map->next;
  if (!map) return;
  for (const DynamicEntry *entry = map->dynamic; entry->tag; entry++) {
    if (entry->tag == DT_INIT) ((Constructor *)(map->base + entry->value))(argc, argv, environment);
    if (entry->tag == DT_INIT_ARRAY) array = map->base + entry->value;
    if (entry->tag == DT_INIT_ARRAYSZ) size = entry->value;
  }
  for (uptr at = 0; at < size; at += sizeof(uptr)) (*(Constructor **)(array + at))(argc, argv, environment);
}

/* Lives here because the recorder's code has no unwind tables, which cancelling a thread in `function` needs. */
static i64 relay(uptr first, uptr second, uptr third, uptr fourth, i64 (*function)(uptr, uptr, uptr, uptr),
                 AfterCall *after) {
  i64 result = function(first, second, third, fourth);
  after(result, first, second, third);
  return result;
}

static Handover describe_process(const Ticket *ticket) {
  Handover handover = {ticket, &environ, NULL, NULL, relay};
  for (const LinkMap *map = _r_debug.first; map; map = map->next) {
    if (map->dynamic == _DYNAMIC) handover.gate = map;
    handover.last_before_frida = map;
  }
  return handover;
}

static void hold_for_injection(int socket, const Ticket *ticket, Message *message) {
  enum { PR_SET_PTRACER = 0x59616d61 };
  u64 mask, all_but_libc_signals = ~(3ull << 31);
  int output[2] = {-1, -1};
  Handover handover = describe_process(ticket);
  SYSCALL(SYS_RT_SIGPROCMASK, SIG_BLOCK, &all_but_libc_signals, &mask, sizeof mask);
  SYSCALL(SYS_PRCTL, PR_SET_PTRACER, ticket_host_pid(ticket)); /* for a daemon, which is no longer its descendant */
  if (has_one_thread()) mute_output(socket, output);
  remember_process();
  u64 start = await_injection(socket, ticket, message);
  restore_process(ticket_host_pid(ticket), handover.last_before_frida);
  unmute_output(output);
  SYSCALL(SYS_PRCTL, PR_SET_PTRACER, 0);
  if (start) ((void (*)(const Handover *))start)(&handover);
  SYSCALL(SYS_RT_SIGPROCMASK, SIG_SETMASK, &mask, NULL, sizeof mask);
}

__attribute__((constructor)) static void gate(int argc, char **argv, char **environment) {
  bool has_glibc = gnu_get_libc_version && _dl_mcount;
  const Ticket *ticket = find_ticket(has_glibc ? environment : environ); /* only glibc passes the arguments */
  if (!ticket) return;
  bool may_be_command = SYSCALL(SYS_GETPPID) == ticket_host_pid(ticket);
  if (!may_be_command && ticket->children != 'a' && !(ticket->children == 'p' && Py_Initialize)) return;
  int socket = host_connect(ticket);
  if (socket < 0) return;
  Message message = {{0}, MESSAGE_GATE, {0, 0, 0}};
  if (Py_Initialize) message.values[0] |= GATE_HAS_PYTHON;
  if (__asan_init || __tsan_init) message.values[0] |= GATE_HAS_SANITIZER;
  if (has_glibc) {
    message.values[0] |= GATE_HAS_GLIBC;
    message.values[1] = (uptr)_dl_mcount - _r_debug.loader_base; /* an idle function, for Frida's own loader hook */
    message.values[2] = (uptr)&_r_debug;
    if (!environ) initialize_libc(argc, argv, environment);
    hold_for_injection(socket, ticket, &message);
  } else {
    host_send(socket, ticket, &message, -1);
  }
  SYSCALL(SYS_CLOSE, socket);
}
