/*
 * The launches that no wait has shown to have run well. Those of one kernel, from one place and on one queue, share an
 * entry: so no number of later launches pushes a bad one out.
 */
#include "cuda.h"

#define SITES 32768
#define SITES_TRIED 8
#define BEING_FILLED 1
#define KERNELS_LISTED 256

typedef struct {
  volatile u64 key;
  volatile uptr last, count; /* the number of its latest launch, and how many there were since the last good wait */
  uptr first, capture;
  Queue queue;
  const char *name;
  u64 name_hash;
  KeptStack native, python[PYTHON_STACKS];
  bool is_graph, is_captured;
} Site;
static Site *sites;
static volatile uptr launched;
static volatile bool has_forgotten; /* a launch that was in doubt */

bool launches_start(void) { return sites || (sites = platform_reserve(SITES * sizeof(Site))); }

uptr launch_count(void) { return launched; }

/* That of the key, or else the one that it may take. */
static Site *site_for(u64 key) {
  Site *oldest = &sites[key % SITES];
  for (int attempt = 0; attempt < SITES_TRIED; attempt++) {
    Site *site = &sites[(key + attempt) % SITES];
    if (site->key == key) return site;
    if (oldest->key == BEING_FILLED || (site->key != BEING_FILLED && site->last < oldest->last)) oldest = site;
  }
  return oldest;
}

/* From the caller of the driver's function. */
static KeptStack native_stack_keep(u64 key, uptr caller) {
  enum { OWN_FRAMES = 8 };
  Record record;
  StackWalk walk = {0};
  KeptStack kept = kept_stack_find(key);
  if (kept || !record_begin(&record, "")) return kept;
  uptr start = record_fields_begin(&record);
  registers_here(walk.registers);
  walk_begin(&walk, record.scratch, false, false);
  for (int depth = 0; depth < OWN_FRAMES && walk.registers[REGISTER_PC] != caller && walk_step(&walk);) depth++;
  if (walk.registers[REGISTER_PC] == caller) record_walk(&record, &walk, CALLERS_RECORDED);
  else record_caller(&record, caller);
  kept = kept_stack_add(key, record.text + start, record.length - start);
  record_drop(&record);
  return kept;
}

static bool is_pending(const Site *site) {
  return site->last && site->key != BEING_FILLED && site->last > queue_settled(site->queue);
}

static bool has_fresh_stacks(const Site *site) {
  bool are_fresh = kept_stack_is_fresh(site->native);
  for (int index = 0; index < PYTHON_STACKS; index++) are_fresh &= kept_stack_is_fresh(site->python[index]);
  return are_fresh;
}

void launch_note(const Launch *launch) {
  PythonStack stacks[PYTHON_STACKS];
  python_stacks_find(stacks);
  const Handle *known = launch->is_graph ? NULL : handle_find(launch->kernel);
  u64 name_hash = known && known->name ? known->name_hash : launch->kernel;
  u64 native_key = mixed(mixed(mixed(0, name_hash), launch->caller), stacks[0].hash);
  u64 key =
      mixed(mixed(native_key, launch->queue.context + launch->is_captured), launch->queue.stream + launch->capture);
  for (int index = 1; index < PYTHON_STACKS; index++) key = mixed(key, stacks[index].hash);

  Site *site = site_for(key);
  u64 found = site->key;
  acquire_fence();
  if (found == BEING_FILLED) return;
  if (found != key || !has_fresh_stacks(site)) {
    Site filled = {.key = BEING_FILLED, .queue = launch->queue, .name = known ? known->name : NULL};
    filled.name_hash = name_hash, filled.is_graph = launch->is_graph, filled.is_captured = launch->is_captured;
    filled.native = native_stack_keep(native_key, launch->caller);
    for (int index = 0; index < PYTHON_STACKS; index++) filled.python[index] = python_stack_keep(stacks[index]);
    filled.first = launched + 1, filled.capture = launch->capture;
    if (found == key) filled.first = site->first, filled.last = site->last, filled.count = site->count;
    else if (is_pending(site)) has_forgotten = true;
    if (atomic_swap_if((volatile uptr *)&site->key, found, BEING_FILLED) != found) return launch_note(launch);
    *site = filled;
    release_fence();
    site->key = key;
  }
  if (site->last && site->last <= queue_settled(site->queue)) site->count = 0;
  __sync_add_and_fetch(&site->count, 1);
  site->last = __sync_add_and_fetch(&launched, 1);
}

/* At most. A wait may have covered only the earlier of them. */
static uptr in_doubt(const Site *site) { return smaller(site->count, site->last - queue_settled(site->queue)); }

typedef struct {
  const Site *latest;
  uptr count;
} Kernel;
_Static_assert(KERNELS_LISTED * sizeof(Kernel) <= RECORD_SCRATCH_SIZE, "they are listed in the scratch memory");

/* Returns false if that leaves a kernel out. */
static bool list_kernel(Kernel *kernels, int *count, const Site *site) {
  Kernel *oldest = kernels;
  for (Kernel *kernel = kernels; kernel < kernels + *count; kernel++) {
    if (kernel->latest->name_hash == site->name_hash) {
      *kernel = (Kernel){site->last > kernel->latest->last ? site : kernel->latest, kernel->count + in_doubt(site)};
      return true;
    }
    if (kernel->latest->last < oldest->latest->last) oldest = kernel;
  }
  bool has_room = *count < KERNELS_LISTED;
  if (has_room) kernels[(*count)++] = (Kernel){site, in_doubt(site)};
  else if (site->last > oldest->latest->last) *oldest = (Kernel){site, in_doubt(site)};
  return has_room;
}

/* Adds "launches": [[name, count], ...], the latest first. */
void record_launched_kernels(Record *record) {
  Kernel *kernels = (Kernel *)record->scratch;
  int count = 0;
  bool has_all = true;
  for (const Site *site = sites; launched && site < sites + SITES; site++)
    if (is_pending(site) && !site->is_captured) has_all &= list_kernel(kernels, &count, site);
  record_open(record, "launches", '[');
  for (; count && record_has_room(record); count--) {
    Kernel *next = kernels;
    for (Kernel *kernel = kernels; kernel < kernels + count; kernel++)
      if (kernel->latest->last > next->latest->last) next = kernel;
    record_open(record, NULL, '[');
    record_text(record, NULL, next->latest->is_graph ? "a CUDA graph" : next->latest->name ?: "");
    record_number(record, NULL, next->count);
    record_close(record, ']');
    *next = kernels[count - 1];
  }
  record_close(record, ']');
  record_flag(record, "more_launches", count || !has_all);
  record_flag(record, "forgot_launches", has_forgotten);
}

static void record_site(const Site *site) {
  Record record;
  if (!record_begin(&record, "cuda-launch")) return;
  record_text(&record, "kernel", site->name);
  record_number(&record, "number", site->last);
  record_number(&record, "count", site->is_captured ? site->count : in_doubt(site));
  record_flag(&record, "graph", site->is_graph);
  record_flag(&record, "captured", site->is_captured);
  record_flag(&record, "ran_well", site->first <= queue_settled(site->queue));
  if (site->capture) record_number(&record, "capture", site->capture);
  record_kept_stack(&record, site->python[0]);
  record_kept_stack(&record, site->native);
  record_open(&record, "other_threads", '[');
  for (int index = 1; index < PYTHON_STACKS; index++) {
    if (!site->python[index]) continue;
    record_open(&record, NULL, '{');
    record_kept_stack(&record, site->python[index]);
    record_close(&record, '}');
  }
  record_close(&record, ']');
  record_end(&record);
}

/* What went into a graph runs at each replay, so it is in doubt whenever one of those is. */
void record_pending_launches(void) {
  bool has_graph = false;
  for (const Site *site = sites; site < sites + SITES; site++) {
    if (!is_pending(site) || site->is_captured) continue;
    has_graph |= site->is_graph;
    record_site(site);
  }
  for (const Site *site = sites; has_graph && site < sites + SITES; site++)
    if (site->last && site->is_captured) record_site(site);
}
