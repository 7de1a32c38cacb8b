/* The table of mapped libraries. One thread at a time changes it; slots never move, so any thread may read. */
#include "libraries.h"

LibraryTable libraries;

bool libraries_reset(void) {
  libraries.count = 0;
  if (!libraries.slots) libraries.slots = platform_reserve(LIBRARY_CAPACITY * sizeof(Library));
  return libraries.slots != NULL;
}

Library *library_at(uptr address) {
  for (Library *library = libraries.slots + libraries.count; library-- > libraries.slots;) {
    if (address < library->start || address >= library->end || !library->map) continue;
    acquire_fence();
    return library;
  }
  return NULL;
}

/* The search starts after the last hit, which is where a walk of the loader's list finds its next one. */
Library *library_of(const struct LoaderEntry *map) {
  for (int tries = libraries.count; tries--;) {
    if (++libraries.cursor >= libraries.count) libraries.cursor = 0;
    if (libraries.slots[libraries.cursor].map == map) return &libraries.slots[libraries.cursor];
  }
  return NULL;
}

/* `map` is set last, since it shows the slot to other threads. Returns NULL if the table is full. */
Library *library_insert(const Library *found, const struct LoaderEntry *map) {
  Library *library = libraries.slots;
  while (library < libraries.slots + libraries.count && library->map) library++;
  if (library == libraries.slots + LIBRARY_CAPACITY) return NULL;
  bytes_copy(library, found, sizeof *found);
  release_fence();
  library->map = map;
  libraries.insertions++;
  if (library == libraries.slots + libraries.count) libraries.count++;
  return library;
}

static u64 mix(u64 hash, u64 value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15ull;
  return hash ^ (hash >> 29);
}

/* Names one version of one file. It is small enough for any JSON reader. */
u64 file_number(u64 volume, u64 index, u64 size, u64 modified) {
  return mix(mix(mix(mix(0, volume), index), size), modified) >> 11;
}
