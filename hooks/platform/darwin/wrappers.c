/* Chooses the imports that are rebound. */
#include "darwin.h"

/* A process that is not recorded gets only the first five, which pass the recorder on. */
#define CARRIER_WRAPPERS 5
/* clang-format off */
#define ALL_WRAPPERS(W) \
  W(execve) W(execv) W(execvp) W(posix_spawn) W(posix_spawnp) W(waitpid) W(wait4) W(_exit) \
  W(dlopen) W(dlclose) W(dlerror) W(munmap) W(__cxa_atexit) W(atexit) W(sigaction) W(signal) \
  W(pthread_create) W(pthread_key_create) W(pthread_key_delete) W(setenv) W(unsetenv) W(putenv)
#define DECLARE_WRAPPER(name) extern const Wrapper wrapper_##name;
#define LIST_WRAPPER(name) &wrapper_##name,
ALL_WRAPPERS(DECLARE_WRAPPER)
static const Wrapper *const WRAPPERS[] = {ALL_WRAPPERS(LIST_WRAPPER)};
/* clang-format on */

/* An import that is bound to another function of that name is the program's own business. */
uptr replacement_for(const char *name, uptr bound, bool is_unbound) {
  for (int index = 0; index < (settings.trace_path[0] ? COUNT(WRAPPERS) : CARRIER_WRAPPERS); index++)
    if ((is_unbound || bound == (uptr)WRAPPERS[index]->original) && text_equals(name, WRAPPERS[index]->name))
      return (uptr)WRAPPERS[index]->wrapper;
  return is_unbound || is_in_recorder(bound) ? 0 : call_wrapper_for(name, bound);
}

WRAP(int, setenv, (const char *name, const char *value, int replaces)) {
  note_setenv(name, value, replaces);
  return setenv(name, value, replaces);
}

WRAP(int, unsetenv, (const char *name)) {
  note_unsetenv(name);
  return unsetenv(name);
}

WRAP(int, putenv, (char *entry)) {
  note_putenv(entry);
  return putenv(entry);
}
