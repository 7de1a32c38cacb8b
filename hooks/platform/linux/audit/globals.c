/* Searches the variables of the libraries that stay for pointers into the audited ones. */
#include "audit.h"

#define RESIDENCY_PAGES 1024

/* Returns the first word in [low, low + span), or `end`. */
static const uptr *find_word_in_range(const uptr *word, const uptr *end, uptr low, uptr span) {
  while (word < end && *word - low >= span) word++;
  return word;
}

/* Unwinders and dladdr's callers remember these, and so does the end pointer of the mapping below. None is followed. */
static bool is_bookkeeping(const Library *library, uptr address) {
  return address < library->headers_end || address == library->dynamic || address == library->unwind_table;
}

/* Works on a copy: the program may protect its own data, or truncate its file. */
static bool search_block(uptr start, uptr size, bool are_accidents) {
  const uptr *copy = (const uptr *)audited.scratch, *end = copy + size / 8;
  if (!platform_read(start, audited.scratch, size)) return false;
  for (const uptr *word = copy; (word = find_word_in_range(word, end, audited.low, audited.high - audited.low)) < end;
       word++) {
    const Library *library = audited_library_at(*word);
    uptr slot = start + 8 * (word - copy);
    Reference reference = {.kind = GLOBAL, .holder = slot, .target = *word, .slot = slot, .is_accident = are_accidents};
    if (library && !is_bookkeeping(library, *word)) reference_add(&reference);
  }
  return true;
}

static uptr smaller(uptr left, uptr right) { return left < right ? left : right; }

static uptr page_start(uptr address) { return address & ~(uptr)(PAGE_SIZE - 1); }

static void search_range(uptr start, uptr end, bool are_accidents) {
  for (start = (start + 7) & ~(uptr)7; start < end; start += AUDIT_SCRATCH_SIZE) {
    uptr stop = smaller(end, start + AUDIT_SCRATCH_SIZE);
    if (search_block(start, stop - start, are_accidents)) continue;
    for (uptr at = start; at < stop; at = page_start(at) + PAGE_SIZE)
      search_block(at, smaller(stop, page_start(at) + PAGE_SIZE) - at, are_accidents);
  }
}

/* Zero-filled data can be gigabytes that were never touched, and reading it would map it all. */
static void search_resident_pages(uptr start, uptr end, bool are_accidents) {
  u8 resident[RESIDENCY_PAGES];
  for (; start < end; start += RESIDENCY_PAGES * PAGE_SIZE) {
    int pages = smaller(RESIDENCY_PAGES, (end - start + PAGE_SIZE - 1) / PAGE_SIZE);
    if (SYSCALL(SYS_MINCORE, start, pages * PAGE_SIZE, resident) < 0) continue;
    for (int first = 0, last; first < pages; first = last + 1) {
      for (last = first; last < pages && (resident[last] & 1);) last++;
      search_range(start + first * PAGE_SIZE, smaller(end, start + last * PAGE_SIZE), are_accidents);
    }
  }
}

static void search_library(const LinkMap *map, bool are_accidents) {
  int count;
  const Segment *segments = elf_segments(map, &count);
  for (const Segment *segment = segments; segment < segments + count; segment++) {
    if (segment->type != PT_LOAD || !(segment->flags & PF_W)) continue;
    uptr start = map->base + segment->address, end = start + segment->size;
    uptr zero_filled = page_start(start + segment->file_size + PAGE_SIZE - 1);
    /* Only the loader writes the part that it makes read-only, and it unloads nothing that is bound there. */
    for (const Segment *fixed = segments; fixed < segments + count; fixed++)
      if (fixed->type == PT_GNU_RELRO && map->base + fixed->address == start) start += fixed->size;
    search_range(start, smaller(end, zero_filled), are_accidents);
    search_resident_pages(zero_filled, end, are_accidents);
  }
}

/* libc keeps dead pointers in spent slots, and libgcc in a cache that it checks before use. */
static bool keeps_harmless_pointers(const LinkMap *map) {
  return is_part_of_libc(map) || text_starts_with(text_basename(map->name), "libgcc_s");
}

void audit_globals(bool are_accidents) {
  for (const Library *library = libraries.slots; library < libraries.slots + libraries.count; library++)
    if (library->map && library->recorded && !audited_library_at(library->start) &&
        !keeps_harmless_pointers(library->map))
      search_library(library->map, are_accidents);
}
