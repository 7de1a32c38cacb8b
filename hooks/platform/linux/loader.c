/*
 * Follows glibc's loader. Requests come from dlopen and dlclose. What really happens comes from the function that the
 * loader calls for debuggers, which also covers dependencies and libc's own loads.
 */
#include "linux.h"

typedef struct {
  u64 round;
  bool load_is_announced, unload_is_announced;
  bool final_destructors_run;
  bool python_opened_last;
  volatile bool is_unmapping;
  volatile uptr mapping_thread;
} Loader;
static Loader loader;

static const LoaderDebug *next_namespace(const LoaderDebug *debug) {
  return glibc.loader->version >= 2 ? debug->next_namespace : NULL;
}

int loader_state(void) {
  int state = RT_CONSISTENT;
  for (const LoaderDebug *debug = glibc.loader; debug; debug = next_namespace(debug))
    if (debug->state != RT_CONSISTENT) state = debug->state;
  return state;
}

static void announce(LoaderChange change, const Call *call) {
  bool *is_announced = change == LOADING ? &loader.load_is_announced : &loader.unload_is_announced;
  if (!*is_announced) *is_announced = record_loader_change(change, call);
}

/* Python never closes a module that it has imported, and its own are most of what a program loads. */
static bool is_standard_import(const LinkMap *map) {
  return loader.python_opened_last && text_find(map->name, "/lib-dynload/");
}

static void record_new_libraries(const Call *call) {
  loader.round++;
  for (const LoaderDebug *debug = glibc.loader; debug; debug = next_namespace(debug)) {
    for (const LinkMap *map = debug->first; map; map = map->next) {
      Library *library = library_of(map);
      if (!library && (library = library_add(map))) {
        if (!loader.load_is_announced) load_times_begin();
        announce(LOADING, call);
        library->can_unload = true;
        if (was_other_memory(library->start, library->end) && !is_standard_import(map))
          library->audit_need = AUDIT_FOR_ACCIDENTS;
        record_map(library);
      }
      if (library) library->last_seen = loader.round;
    }
  }
}

static void record_end_of(Library *library) {
  if (library->is_gone) return;
  library->is_gone = true;
  library->audit_need = AUDIT_FOR_UNMAP;
  python_forget(library->start, library->end);
  record_unmap(library);
}

/* Unmaps are recorded while they are still ahead: a thread running in the library crashes before the loader is done. */
static void record_coming_unmaps(const Call *call) {
  announce(UNLOADING, call);
  loader.is_unmapping = true;
  load_times_cancel();
  for (Library *library = libraries.slots; library < libraries.slots + libraries.count; library++)
    if (library->map && library->finalized) record_end_of(library);
  audit_dying_libraries();
}

/* The host is waited for last, so that the ranges are neither open to reuse nor unrecorded meanwhile. */
static void forget_unmapped_libraries(const Call *call) {
  Library *end = libraries.slots + libraries.count;
  for (Library *library = libraries.slots; library < end; library++) {
    if (!library->map || library->last_seen == loader.round) continue;
    if (settings.quarantine) quarantine_hold(library->start, library->end);
    announce(UNLOADING, call);
    record_end_of(library);
    library->map = NULL;
    freed_range_add(library->start, library->end);
  }
  if (!loader.unload_is_announced) return;
  audit_dying_libraries();
  references_check();
  for (Library *library = libraries.slots; library < end; library++)
    if (!library->map && library->last_seen == loader.round - 1) await_symbols(library->file);
}

void on_loader_state(Call *call) {
  if (!records_active()) {
    quarantine_release();
    return;
  }
  python_record_phase();
  record_new_libraries(call);
  int state = loader_state();
  loader.mapping_thread = state == RT_ADD ? thread_pointer() : 0;
  if (state == RT_DELETE) record_coming_unmaps(call);
  if (state != RT_CONSISTENT) return;
  forget_unmapped_libraries(call);
  if (loader.load_is_announced) {
    python_find();
    probes_install_missing();
    call_probes_install();
    references_check(); /* before a variable can be set to the same address again, for the new library */
    audit_new_libraries();
  }
  loader.load_is_announced = loader.unload_is_announced = loader.is_unmapping = false;
}

/*
 * For a thread that faults or hangs in the middle of its load. From glibc 2.41, the loader relocates, and so runs IFUNC
 * resolvers, before it announces the dependencies. Only this thread has the loader's lock, and may read its list.
 */
void loader_record_unfinished_maps(void) {
  if (loader.mapping_thread != thread_pointer() || !loader.load_is_announced || !records_active()) return;
  loader.mapping_thread = 0;  /* a fault in here must not come back */
  record_new_libraries(NULL); /* the call is only for the announcement */
  loader.mapping_thread = thread_pointer();
}

/* For a crash in the middle of an unload, in a library that gave no warning through __cxa_finalize. */
void loader_record_unfinished_unmaps(void) {
  u8 byte;
  if (!loader.is_unmapping) return;
  for (Library *library = libraries.slots; library < libraries.slots + libraries.count; library++)
    if (library->map && !platform_read(library->start, &byte, 1)) record_unmap(library);
}

/* Nothing public marks the libraries that a dlclose will unmap, but nearly all call this from their last destructor. */
void on_finalize(Call *call) {
  Library *library = records_active() && !loader.final_destructors_run ? library_at(call_argument(call, 0)) : NULL;
  if (!library) return;
  library->finalized = true;
  owned_callbacks_drop(call_argument(call, 0));
}

/* The loader unmaps with a system call of its own, so this probe sees only other memory. */
void on_munmap(Call *call) {
  other_memory_freed(call_argument(call, 0), call_argument(call, 0) + call_argument(call, 1));
}

void loader_note_final_destructors(void) { loader.final_destructors_run = true; }

static void note_open(const Call *call, const char *name, u32 flags) {
  if (!records_active()) return;
  python_record_phase();
  loader.python_opened_last = is_called_by_python(call);
  if (loader.python_opened_last) python_watch_imports(); /* after an attach, or where Python is embedded */
  load_failures_calibrate();
  record_open_request(name, flags, call_return_address(call));
}

void on_dlopen(Call *call) { note_open(call, (const char *)call_argument(call, 0), call_argument(call, 1)); }

void on_dlmopen(Call *call) { note_open(call, (const char *)call_argument(call, 1), call_argument(call, 2)); }

void on_dlclose(Call *call) {
  const Library *closed = NULL;
  if (!records_active()) return;
  python_record_phase();
  keep_loaded_pin();
  for (const Library *library = libraries.slots; library < libraries.slots + libraries.count; library++)
    if (library->map && (uptr)library->map == call_argument(call, 0)) closed = library;
  record_close_request(closed ? closed->start : UNKNOWN, call_return_address(call));
  if (closed) thread_destructor_record(closed);
}

void loader_start(void) {
  loader = (Loader){.final_destructors_run = loader.final_destructors_run};
  for (const LoaderDebug *debug = glibc.loader; debug; debug = next_namespace(debug)) {
    for (const LinkMap *map = debug->first; map; map = map->next) {
      Library *library = library_add(map);
      if (!library || map->dynamic == _DYNAMIC) continue;
      library->can_unload = is_attaching && !library_role(map); /* nothing tells which came with the program */
      record_map(library);
    }
  }
  python_reset();
  python_find();
}
