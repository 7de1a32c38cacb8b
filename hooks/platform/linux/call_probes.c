/* --blas: probes the watched routines of each runtime, as it is loaded and before any of its code has run. */
#include "linux.h"

#define PROBED_BITS 12
#define PROBED_CAPACITY (1 << PROBED_BITS)
#define ROUTINE_COUNT COUNT(settings.watched.routines)

typedef struct {
  volatile uptr original; /* 0 in a free slot */
  uptr function;          /* 0 once its library is gone */
  const WatchedRoutine *routine;
} ProbedRoutine;
static ProbedRoutine probed[PROBED_CAPACITY];
static int probed_count;

/* Its place, or the free one where it belongs. An entry goes by its probe's slot, which may be used again. */
static ProbedRoutine *find_probed(uptr original) {
  uptr slot = original / PROBE_SLOT_SIZE, index = slot * 0x9e3779b97f4a7c15ull >> (64 - PROBED_BITS);
  while (probed[index].original && probed[index].original / PROBE_SLOT_SIZE != slot)
    index = (index + 1) % PROBED_CAPACITY;
  return &probed[index];
}

/* The recorder is built without vector registers, so the scalars in those pass through. */
static uptr call_and_end(ALL_ARGUMENTS(uptr)) {
  CallInFlight *call = call_in_flight(thread_pointer());
  /* With no return address on the stack, this word shows that the call is not over: later calls write over it. */
  volatile uptr mark = (uptr)call;
  if (!CALL_PUSHES) call->frame = (uptr)&mark, call->mark = mark;
  uptr result = ((uptr (*)(ALL_ARGUMENTS(uptr)))call->original)(ALL_ARGUMENTS());
  call_end(call);
  return result;
}

static void on_watched_call(Call *call) {
  const ProbedRoutine *entry = find_probed(call->destination);
  CallInFlight *kept = entry->original ? call_begin(thread_pointer(), call_stack_pointer(call)) : NULL;
  if (!kept) return;
  for (int index = 0; index < CALL_ARGUMENTS; index++) kept->arguments[index] = call_argument(call, index);
  kept->function = entry->function;
  kept->original = entry->original;
  kept->python_thread = python_thread();
  call_publish(kept, entry->routine);
  call->destination = (uptr)call_and_end;
}

static bool is_spent(const ProbedRoutine *entry, const Library *newcomer) {
  const Library *owner = entry->original ? library_at(entry->function) : NULL;
  return entry->original && (!owner || owner == newcomer || !owner->has_call_probes || !owner->is_watched);
}

static void probe_routines_of(const Library *library) {
  static uptr targets[ROUTINE_COUNT], originals[ROUTINE_COUNT];
  static const WatchedRoutine *routines[ROUTINE_COUNT];
  int count = 0;
  for (const WatchedRoutine *routine = settings.watched.routines; routine->name[0]; routine++) {
    int alias = 0;
    targets[count] = elf_export(library->map, routine->name);
    while (targets[alias] != targets[count]) alias++;
    if (alias == count && library_has_code_at(targets[count])) routines[count++] = routine;
  }
  if (probed_count + count > PROBED_CAPACITY / 2) return;
  for (int index = 0, spent = 0; index < count; index++) {
    while (spent < PROBED_CAPACITY && !is_spent(&probed[spent], library)) spent++;
    originals[index] = spent < PROBED_CAPACITY ? probed[spent].original : 0;
    if (originals[index]) probed[spent++].function = 0;
  }
  probes_install_optional(targets, count, on_watched_call, originals);
  for (int index = 0; index < count; index++) {
    if (!originals[index]) continue;
    ProbedRoutine *entry = find_probed(originals[index]);
    probed_count += !entry->original;
    *entry = (ProbedRoutine){originals[index], targets[index], routines[index]};
  }
}

void call_probes_install(void) {
  for (Library *library = libraries.slots; library < libraries.slots + libraries.count; library++) {
    if (!library->map || library->has_call_probes) continue;
    library->has_call_probes = true;
    if (library->is_watched) probe_routines_of(library);
    cuda_probes_install(library);
  }
}
