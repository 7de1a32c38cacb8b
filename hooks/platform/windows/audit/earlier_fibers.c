/*
 * Reads the callbacks of fiber-local storage from ntdll's own table, as it is from Windows 10 1903 and in Wine. A slot
 * of the recorder's shows whether it is so; if not, they stay unknown.
 */
#include "../win.h"

#define CHUNK_COUNT 8
#define FIRST_CHUNK_SLOTS 16
#define FIBERS_WALKED 65536

static void marker_callback(void *value) { (void)value; }

/* Each chunk is twice the size of the last, and holds a count and then pairs of a lock and a callback. */
static uptr fiber_callback(uptr chunks, u32 index) {
  for (u32 number = 0, size = FIRST_CHUNK_SLOTS; number < CHUNK_COUNT; number++, index -= size, size *= 2) {
    uptr chunk = index < size ? read_pointer(chunks + 8 * number) : 0;
    if (index < size) return chunk ? read_pointer(chunk + 16 + 16 * index) : 0;
  }
  return 0;
}

/* Every fiber's storage is in one ring, whose head lies in ntdll, just behind the pointers to the chunks. */
static uptr find_chunks(void) {
  const Library *ntdll = library_at((uptr)nt.NtClose);
  uptr node = *(uptr *)(thread_block() + TEB_FIBER_STORAGE);
  for (int left = FIBERS_WALKED; left && node && library_at(node) != ntdll; left--) node = read_pointer(node);
  return node ? node - 8 * CHUNK_COUNT : 0;
}

void note_earlier_fiber_callbacks(void) {
  u32 (*allocate)(void *callback) = (void *)module_export("kernelbase.dll", "FlsAlloc");
  int (*set)(u32 index, uptr value) = (void *)module_export("kernelbase.dll", "FlsSetValue");
  int (*release)(u32 index) = (void *)module_export("kernelbase.dll", "FlsFree");
  u32 own = allocate && set && release ? allocate(marker_callback) : ~0u;
  if (own == ~0u) return;
  set(own, 1); /* which gives this thread its storage */
  uptr chunks = find_chunks();
  bool is_as_expected = chunks && fiber_callback(chunks, own) == (uptr)marker_callback;
  release(own);
  for (u32 number = 0, first = 0; is_as_expected && number < CHUNK_COUNT && read_pointer(chunks + 8 * number); number++)
    for (u32 end = first + (FIRST_CHUNK_SLOTS << number); first < end; first++)
      note_callback(FLS_CALLBACK, first, fiber_callback(chunks, first), true);
}
