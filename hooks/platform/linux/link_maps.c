/* Reads glibc's list of libraries into the recorder's table. */
#include "linux.h"

#define ELF_HEADER_SIZE 64

Glibc glibc TOUCHED_BY_EVERY_CHILD;

static int *(*errno_location)(void)TOUCHED_BY_EVERY_CHILD;

/* Returns whether the loader has mapped libc. */
bool libraries_find_loader(const LoaderDebug *exported) {
  /* A program that names _r_debug itself has a stale copy of it. */
  const LoaderDebug *own = (const LoaderDebug *)elf_dynamic_value(exported->first, DT_DEBUG);
  glibc.loader = own ? own : exported;
  for (const LinkMap *map = glibc.loader->first; map && !glibc.libc; map = map->next)
    if (text_starts_with(text_basename(map->name), "libc.so.")) glibc.libc = map;
  if (glibc.libc) errno_location = (int *(*)(void))elf_export(glibc.libc, "__errno_location");
  return glibc.libc != NULL;
}

int *libc_errno(void) { return errno_location(); }

bool library_has_code_at(uptr address) {
  const Library *library = library_at(address);
  int count = 0;
  for (const Segment *segment = library ? elf_segments(library->map, &count) : NULL; count--; segment++)
    if ((segment->flags & PF_X) && address - (library->map->base + segment->address) < segment->size) return true;
  return false;
}

static bool is_loader(const LinkMap *map) { return map->base && map->base == glibc.loader->loader_base; }

/* libc keeps dead pointers in spent slots, and libgcc in a cache that it checks before use. */
static bool keeps_harmless_pointers(const LinkMap *map) {
  return is_part_of_libc(map) || text_starts_with(text_basename(map->name), "libgcc_s");
}

/* A library of LD_AUDIT heads a namespace of its own. It is told of every symbol's address, and may keep them. */
static bool is_in_auditors_namespace(const LinkMap *map) {
  while (map->previous) map = map->previous;
  return map != glibc.loader->first && elf_export(map, "la_version");
}

/* Returns NULL for a link map with no mapping of its own, such as ld.so's stand-in in another namespace. */
Library *library_add(const LinkMap *map) {
  Library found = {.start = ~(uptr)0, .dynamic = (uptr)map->dynamic};
  int count;
  const Segment *segment = elf_segments(map, &count);
  uptr headers_size = ELF_HEADER_SIZE + count * sizeof(Segment);
  for (; count--; segment++) {
    uptr start = map->base + segment->address, end = start + segment->size;
    if (segment->type == PT_GNU_EH_FRAME) found.unwind_table = start;
    if (segment->type != PT_LOAD) continue;
    /* The kernel leaves a gap between the loader's segments free, and other libraries may be mapped there. */
    bool is_past_gap = found.end && page_start(start) > found.end;
    if (is_past_gap && (segment->flags & PF_W) && is_loader(map)) continue;
    if (start < found.start) found.start = page_start(start);
    if (end > found.end) found.end = page_end(end);
  }
  if (!found.end || !map->dynamic) return NULL;
  found.headers_end = found.start + headers_size;
  found.is_trusted = keeps_harmless_pointers(map) || is_in_auditors_namespace(map);
  return library_insert(&found, map);
}

/* Before glibc 2.34, dlopen and threads have libraries of their own. */
bool is_part_of_libc(const LinkMap *map) {
  const char *name = text_basename(map->name);
  return text_starts_with(name, "libc.so.") || text_starts_with(name, "libdl.so.") ||
         text_starts_with(name, "libpthread.so.") || is_loader(map);
}

/* libc's own definition, which comes before ld.so's, and never a preloaded wrapper's. */
uptr libc_export(const char *name) {
  uptr address, in_loader = 0;
  for (const LinkMap *map = glibc.loader->first; map; map = map->next) {
    if (!is_part_of_libc(map) || !(address = elf_export(map, name))) continue;
    if (map->base != glibc.loader->loader_base) return address;
    in_loader = address;
  }
  return in_loader;
}

uptr platform_find_export(const char *name) {
  uptr address = 0;
  for (const LinkMap *map = glibc.loader->first; map && !address; map = map->next) address = elf_export(map, name);
  return address;
}

const char *library_role(const LinkMap *map) {
  if (map == glibc.loader->first) return "program";
  if (map->base == glibc.loader->loader_base) return "loader";
  if (text_starts_with(map->name, "linux-vdso.so.")) return "kernel";
  if (is_in_auditors_namespace(map)) return "auditor";
  return is_part_of_libc(map) ? "libc" : NULL;
}
