/* The program's requests to dyld. What comes of them is in images/images.c. */
#include "darwin.h"

#define UNMAPS_REMEMBERED 64

/* From macOS 11. dyld finds @rpath and @loader_path by the caller, which must not become the recorder. */
void *dlopen_from(const char *path, int mode, void *caller);

static volatile uptr closing_thread, failed_thread;
static struct {
  uptr ranges[UNMAPS_REMEMBERED][2];
  int count;
} unmapped;

bool is_closing(void) { return closing_thread == platform_thread(); }

static void record_request(const char *type, const char *name, int flags, uptr caller) {
  Record record;
  python_record_phase();
  if (!record_begin(&record, type)) return;
  record_text(&record, "name", name);
  if (name) record_number(&record, "flags", (u32)flags);
  record_python_stack(&record);
  record_caller(&record, caller);
  record_end(&record);
}

static void pin_kept_libraries(void) {
  for (Library *library = libraries.slots; library < libraries.slots + libraries.count; library++) {
    if (!library->map || !library->awaits_pin) continue;
    library->awaits_pin = false;
    dlopen(dyld_path_of(library->map), RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD | RTLD_NODELETE);
  }
}

WRAP(void *, dlopen, (const char *path, int mode)) {
  record_request("open", path, mode, RETURN_ADDRESS);
  u64 since = platform_now();
  images_begin_request(mode & RTLD_NODELETE);
  void *handle = dlopen_from(path, mode, (void *)RETURN_ADDRESS);
  images_end_request();
  if (handle) pin_kept_libraries(); /* a dlclose may pass by its wrapper */
  if (handle) record_load_end(since);
  if (handle || (mode & RTLD_NOLOAD)) return handle;
  record_request("open-failed", NULL, 0, RETURN_ADDRESS);
  failed_thread = platform_thread();
  return NULL;
}

/* Asking for the reason would clear it, so it is recorded if the program asks. */
WRAP(char *, dlerror, (void)) {
  Record record;
  char *text = dlerror();
  if (!text || atomic_swap_if(&failed_thread, platform_thread(), 0) != platform_thread()) return text;
  if (!record_begin(&record, "load-error")) return text;
  record_text(&record, "text", text);
  record_end(&record);
  return text;
}

/* A JIT may delete the file as soon as it is unloaded, so the program waits while the host reads it. */
void before_unmap(const Library *library) {
  Message message = {.kind = MESSAGE_FILE, .value = library->file};
  const char *path = dyld_path_of(library->map);
  if (!is_closing()) exit_wrappers_note_unload();
  if (path && macho_uuid(library->map)) {
    bytes_copy(message.build_id, macho_uuid(library->map), UUID_SIZE);
    host_ask(&message, path, NULL, 0);
  }
  if (!settings.quarantine || !is_closing() || unmapped.count == UNMAPS_REMEMBERED) return;
  unmapped.ranges[unmapped.count][0] = library->start;
  unmapped.ranges[unmapped.count++][1] = library->end;
}

WRAP(int, dlclose, (void *handle)) {
  if (!records_active()) return dlclose(handle);
  pin_kept_libraries();
  record_request("close", NULL, 0, RETURN_ADDRESS);
  bool is_first = atomic_swap_if(&closing_thread, 0, platform_thread()) == 0;
  images_begin_request(false);
  int result = dlclose(handle);
  images_end_request();
  if (!is_first) return result;
  while (unmapped.count)
    unmapped.count--, quarantine_hold(unmapped.ranges[unmapped.count][0], unmapped.ranges[unmapped.count][1]);
  closing_thread = 0;
  return result;
}

WRAP(int, munmap, (void *start, size_t size)) {
  if (records_active()) other_memory_freed((uptr)start, (uptr)start + size);
  return munmap(start, size);
}
