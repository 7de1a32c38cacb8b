/* Puts the probes in. The host has Frida write their code: agent.ts reads each Site, and answers with a Patch. */
#include "linux.h"

typedef enum { IN_LOADER, IN_LIBC, IN_PYTHON, BEHIND_PYTHON_WRAPPER, ON_ITS_OWN } Place;

typedef struct {
  Place place;
  const char *name;
  Probe *probe;
  uptr *callable; /* gets the way to call the function past its probe, or the entry that stands on its own */
} Hook;

extern Probe on_adopted_handler, on_fork, on_loader_state, on_dlopen, on_dlmopen, on_dlclose, on_loader_error,
    on_finalize, on_cxa_atexit, on_on_exit, on_exit_call, on_immediate_exit, on_execve, on_wait4, on_waitid, on_munmap,
    on_key_create, on_key_delete, on_register_atfork, on_at_quick_exit, on_thread_create, on_thread_start, on_sigaction,
    on_signal, on_cxa_handler, on_on_exit_handler, on_thread_routine, on_python_handler, on_python_finalize,
    on_python_atexit, on_setenv, on_putenv, on_unsetenv, on_catch_exception;
extern uptr adopted_handler_entry, signal_entry, cxa_handler_entry, on_exit_handler_entry, thread_routine_entry,
    libc_dlopen, libc_dlmopen, libc_sigaction, libc_catch_exception;

static const Hook HOOKS[] = {
    {ON_ITS_OWN, NULL, on_signal, &signal_entry},
    {ON_ITS_OWN, NULL, on_cxa_handler, &cxa_handler_entry},
    {ON_ITS_OWN, NULL, on_on_exit_handler, &on_exit_handler_entry},
    {ON_ITS_OWN, NULL, on_thread_routine, &thread_routine_entry},
    {ON_ITS_OWN, NULL, on_python_handler, &python_handler_entry},
    {ON_ITS_OWN, NULL, on_adopted_handler, &adopted_handler_entry},
    {IN_LOADER, NULL, on_loader_state, NULL},
    {IN_LIBC, "dlopen", on_dlopen, &libc_dlopen},
    {IN_LIBC, "dlmopen", on_dlmopen, &libc_dlmopen},
    {IN_LIBC, "dlclose", on_dlclose, NULL},
    {IN_LIBC, "_dl_signal_exception", on_loader_error, NULL},
    {IN_LIBC, "_dl_catch_exception", on_catch_exception, &libc_catch_exception},
    {IN_LIBC, "__cxa_finalize", on_finalize, NULL},
    {IN_LIBC, "__cxa_atexit", on_cxa_atexit, NULL},
    {IN_LIBC, "on_exit", on_on_exit, NULL},
    {IN_LIBC, "exit", on_exit_call, NULL},
    {IN_LIBC, "_exit", on_immediate_exit, NULL},
    {IN_LIBC, "fork", on_fork, NULL},
    {IN_LIBC, "execve", on_execve, NULL},
    {IN_LIBC, "wait4", on_wait4, NULL},
    {IN_LIBC, "waitid", on_waitid, NULL},
    {IN_LIBC, "munmap", on_munmap, NULL},
    {IN_LIBC, "mremap", on_munmap, NULL},
    {IN_LIBC, "sigaction", on_sigaction, &libc_sigaction},
    {IN_LIBC, "pthread_key_create", on_key_create, NULL},
    {IN_LIBC, "pthread_key_delete", on_key_delete, NULL},
    {IN_LIBC, "__register_atfork", on_register_atfork, NULL},
    {IN_LIBC, "__cxa_at_quick_exit", on_at_quick_exit, NULL},
    {IN_LIBC, "pthread_create", on_thread_create, NULL},
    {IN_LIBC, "__ctype_init", on_thread_start, NULL},
    {IN_LIBC, "setenv", on_setenv, NULL},
    {IN_LIBC, "putenv", on_putenv, NULL},
    {IN_LIBC, "unsetenv", on_unsetenv, NULL},
    /* From 3.13, the interpreter's own callers go around this one. */
    {BEHIND_PYTHON_WRAPPER, "Py_FinalizeEx", on_python_finalize, NULL},
    {IN_PYTHON, "Py_AtExit", on_python_atexit, NULL},
};
#define HOOK_COUNT COUNT(HOOKS)

typedef struct {
  uptr target; /* 0 for an entry on its own */
  uptr slot, probe;
  u32 may_be_wrapper, is_optional;
  u8 code[64];
} Site;

typedef struct {
  uptr target; /* if it is not the site's, that was a wrapper of this function, and the rest is empty; or 0 */
  uptr callable, jump_address;
  u64 jump; /* with the three bytes behind it */
  u64 slot_code[PROBE_SLOT_SIZE / sizeof(u64)];
} Patch;

typedef struct {
  uptr target, slot, jump_address, jump;
  bool is_in, is_unwrapped;
} Placed;
static Placed placed[HOOK_COUNT];

static uptr find_target(const Hook *hook) {
  if (hook->place == IN_LIBC) return libc_export(hook->name);
  return hook->name ? platform_find_export(hook->name) : glibc.loader->notify;
}

static bool awaits_probe(int index) {
  const Hook *hook = &HOOKS[index];
  Placed *place = &placed[index];
  bool can_unload = hook->place == IN_PYTHON || hook->place == BEHIND_PYTHON_WRAPPER;
  if (can_unload && place->is_in && read_pointer(place->jump_address) != place->jump)
    *place = (Placed){.slot = place->slot};
  if (!place->is_in && !place->is_unwrapped) place->target = find_target(hook);
  return !place->is_in && place->target;
}

/* Whether a thread that is stopped at one of these places would go on in the middle of a probe's jump. */
bool probes_would_split(const uptr *stops, uptr count) {
  enum { JUMP_SIZE = 5, ENDBR64_SIZE = 4 };
  for (int index = 0; index < HOOK_COUNT; index++) {
    if (HOOKS[index].place == ON_ITS_OWN || !awaits_probe(index)) continue;
    uptr jump = placed[index].target + (*(const u32 *)placed[index].target == ENDBR64 ? ENDBR64_SIZE : 0);
    for (const uptr *stop = stops; stop < stops + count; stop++)
      if (*stop > jump && *stop < jump + JUMP_SIZE) return true;
  }
  return false;
}

static bool describe_site(int index, Site *site) {
  const Hook *hook = &HOOKS[index];
  Placed *place = &placed[index];
  if (!(place->slot = probe_slot_near(place->target, place->slot))) return false;
  *site = (Site){.slot = place->slot, .probe = (uptr)hook->probe};
  if (hook->place == ON_ITS_OWN) return true;
  site->target = place->target;
  site->may_be_wrapper = hook->place == BEHIND_PYTHON_WRAPPER && !place->is_unwrapped;
  bytes_copy(site->code, (const void *)site->target, sizeof site->code);
  return true;
}

static bool apply(int index, const Site *site, const Patch *patch) {
  Placed *place = &placed[index];
  if (patch->target != site->target) {
    place->target = patch->target;
    place->is_unwrapped = true;
    return true;
  }
  if (!code_write(place->slot, patch->slot_code, sizeof patch->slot_code)) return false;
  if (HOOKS[index].callable) *HOOKS[index].callable = patch->callable;
  place->jump_address = patch->jump_address;
  place->jump = patch->jump;
  return place->is_in = !site->target || code_write(patch->jump_address, &patch->jump, sizeof patch->jump);
}

/* Covers the functions that are there by now: libpython, and before glibc 2.34 libdl and libpthread, may come later. */
bool probes_install(void) {
  static Site sites[HOOK_COUNT];
  static Patch patches[HOOK_COUNT];
  for (;;) {
    int indexes[HOOK_COUNT], count = 0;
    for (int index = 0; index < HOOK_COUNT; index++) {
      if (!awaits_probe(index)) continue;
      if (!describe_site(index, &sites[count])) return host_refuse(REFUSAL_NO_MEMORY);
      indexes[count++] = index;
    }
    if (!count) return true;
    MemoryVector question = {sites, count * sizeof(Site)}, answer = {patches, count * sizeof(Patch)};
    if (!host_ask(&(Message){.kind = MESSAGE_PROBES}, question, answer)) return false;
    for (int at = 0; at < count; at++)
      if (!apply(indexes[at], &sites[at], &patches[at])) return host_refuse(REFUSAL_CODE_IS_SEALED);
  }
}

/*
 * `callables` gets the way to call each past its probe, or 0 for one that could not be probed. It may bring those of
 * unloaded functions, whose slots are then used again.
 */
void probes_install_optional(const uptr *targets, int count, Probe *probe, uptr *callables) {
  enum { BATCH = 64 };
  static Site sites[BATCH];
  static Patch patches[BATCH];
  for (int first = 0; first < count; first += BATCH) {
    int size = 0;
    for (; size < BATCH && first + size < count; size++) {
      sites[size] = (Site){.target = targets[first + size], .probe = (uptr)probe, .is_optional = true};
      sites[size].slot = probe_slot_near(sites[size].target, callables[first + size] & -(uptr)PROBE_SLOT_SIZE);
      if (!sites[size].slot || !platform_read(sites[size].target, sites[size].code, sizeof sites[size].code)) break;
    }
    for (int at = first; at < count && at < first + BATCH; at++) callables[at] = 0;
    MemoryVector question = {sites, size * sizeof(Site)}, answer = {patches, size * sizeof(Patch)};
    if (!size || !host_ask(&(Message){.kind = MESSAGE_PROBES}, question, answer)) continue;
    for (int at = 0; at < size; at++)
      if (patches[at].target && code_write(sites[at].slot, patches[at].slot_code, sizeof patches[at].slot_code) &&
          code_write(patches[at].jump_address, &patches[at].jump, sizeof patches[at].jump))
        callables[first + at] = patches[at].callable;
  }
}
