/* Puts the probes in. The host has Frida write their code: probe_requests.ts answers each Site with a Patch. */
#include "linux.h"

typedef struct {
  uptr target; /* 0 for an entry on its own */
  uptr slot, probe;
  u32 may_be_wrapper, is_optional;
  const Wrapper *wrapper; /* then `probe` is enter_wrapper */
  u8 code[64];
} Site;

typedef struct {
  uptr target; /* if it is not the site's, that was a wrapper of this function, and the rest is empty; or 0 */
  uptr callable, jump_address;
  u64 jump; /* with the bytes behind it that fill the word */
  u64 slot_code[PROBE_SLOT_SIZE / sizeof(u64)];
} Patch;

typedef struct {
  uptr target, slot, jump_address, jump;
  bool is_in, is_unwrapped;
} Placed;
static Placed placed[HOOK_CAPACITY];
static HookTable in_use; /* always the same one, as `placed` goes by its indexes */

static uptr find_target(const Hook *hook) {
  if (hook->place == IN_LIBC) return libc_export(hook->name);
  return hook->name ? platform_find_export(hook->name) : glibc.loader->notify;
}

static bool awaits_probe(int index) {
  const Hook *hook = &in_use.hooks[index];
  Placed *place = &placed[index];
  bool can_unload = hook->place == IN_PYTHON || hook->place == BEHIND_PYTHON_WRAPPER;
  if (can_unload && place->is_in && read_pointer(place->jump_address) != place->jump)
    *place = (Placed){.slot = place->slot};
  if (!place->is_in && !place->is_unwrapped) place->target = find_target(hook);
  return !place->is_in && place->target;
}

/* Whether a thread that is stopped at one of these places would go on in the middle of a probe's jump. */
bool probes_would_split(const HookTable *table, const uptr *stops, uptr count) {
  in_use = *table;
  for (int index = 0; index < in_use.count; index++) {
    if (in_use.hooks[index].place == ON_ITS_OWN || !awaits_probe(index)) continue;
    uptr jump = jump_address_of(placed[index].target);
    for (const uptr *stop = stops; stop < stops + count; stop++)
      if (*stop > jump && *stop < jump + JUMP_SIZE) return true;
  }
  return false;
}

static bool describe_site(int index, Site *site) {
  const Hook *hook = &in_use.hooks[index];
  Placed *place = &placed[index];
  if (!(place->slot = probe_slot_near(place->target, place->slot))) return false;
  *site = (Site){.slot = place->slot, .probe = (uptr)hook->probe};
  if (hook->place == ON_ITS_OWN) return true;
  site->target = place->target;
  site->may_be_wrapper = hook->place == BEHIND_PYTHON_WRAPPER && !place->is_unwrapped;
  bytes_copy(site->code, (const void *)site->target, sizeof site->code);
  return true;
}

/* Not the rest of its word, which may be another function's start and have a jump of its own by now. */
static bool jump_write(uptr address, u64 jump) { return code_write(address, &jump, sizeof(CodeUnit)); }

static bool apply(int index, const Site *site, const Patch *patch) {
  Placed *place = &placed[index];
  if (patch->target != site->target) {
    place->target = patch->target;
    place->is_unwrapped = true;
    return true;
  }
  if (!code_write(place->slot, patch->slot_code, sizeof patch->slot_code)) return false;
  if (in_use.hooks[index].callable) *in_use.hooks[index].callable = patch->callable;
  place->jump_address = patch->jump_address;
  place->jump = jump_aimed(patch->jump, patch->jump_address, place->slot);
  return place->is_in = !site->target || jump_write(patch->jump_address, place->jump);
}

/* Covers the functions that are there by now: libpython, and before glibc 2.34 libdl and libpthread, may come later. */
bool probes_install_missing(void) {
  static Site sites[HOOK_CAPACITY];
  static Patch patches[HOOK_CAPACITY];
  for (;;) {
    int indexes[HOOK_CAPACITY], count = 0;
    for (int index = 0; index < in_use.count; index++) {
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

bool probes_install(const HookTable *table) {
  in_use = *table;
  return probes_install_missing();
}

/* `callables` is as for probes_install_optional. With `wrappers`, each of those gets its own instead. */
static void install_optional(const uptr *targets, int count, uptr probe, uptr *callables, Wrapper *const *wrappers) {
  enum { BATCH = 64 };
  static Site sites[BATCH];
  static Patch patches[BATCH];
  for (int first = 0; first < count; first += BATCH) {
    int size = 0;
    for (; size < BATCH && first + size < count; size++) {
      uptr earlier_slot = callables ? callables[first + size] & -(uptr)PROBE_SLOT_SIZE : 0;
      sites[size] = (Site){.target = targets[first + size], .probe = probe, .is_optional = true};
      sites[size].wrapper = wrappers ? wrappers[first + size] : NULL;
      sites[size].slot = probe_slot_near(sites[size].target, earlier_slot);
      if (!sites[size].slot || !platform_read(sites[size].target, sites[size].code, sizeof sites[size].code)) break;
    }
    for (int at = first; callables && at < count && at < first + BATCH; at++) callables[at] = 0;
    MemoryVector question = {sites, size * sizeof(Site)}, answer = {patches, size * sizeof(Patch)};
    if (!size || !host_ask(&(Message){.kind = MESSAGE_PROBES}, question, answer)) continue;
    for (int at = 0; at < size; at++) {
      if (!patches[at].target || !code_write(sites[at].slot, patches[at].slot_code, sizeof patches[at].slot_code))
        continue;
      if (wrappers) wrappers[first + at]->original = patches[at].callable;
      u64 jump = jump_aimed(patches[at].jump, patches[at].jump_address, sites[at].slot);
      if (jump_write(patches[at].jump_address, jump) && callables) callables[first + at] = patches[at].callable;
    }
  }
}

/*
 * `callables` gets the way to call each past its probe, or 0 for one that could not be probed. It may bring those of
 * unloaded functions, whose slots are then used again.
 */
void probes_install_optional(const uptr *targets, int count, Probe *probe, uptr *callables) {
  install_optional(targets, count, (uptr)probe, callables, NULL);
}

/* The `original` of one that could not be put in stays 0. */
void probes_install_wrappers(const uptr *targets, int count, Wrapper *const *wrappers) {
  install_optional(targets, count, (uptr)enter_wrapper, NULL, wrappers);
}
