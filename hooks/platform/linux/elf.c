/* Reads mapped ELF files. dlsym would do some of this, but it takes the loader's lock and clears dlerror(). */
#include "linux.h"

enum { DT_HASH = 4, DT_SYMTAB = 6, DT_GNU_HASH = 0x6ffffef5 };

typedef struct {
  u32 name;
  u8 info, other;
  u16 section;
  u64 value, size;
} ElfSymbol;

#define LINK_MAP_WORDS_SEARCHED 128

static int link_map_segments_word TOUCHED_BY_EVERY_CHILD;

/* Where a link map keeps its segments is private to glibc, and moves between versions: find it in libc's own. */
bool elf_learn_link_map_layout(const LinkMap *libc) {
  enum { SEGMENTS_OFFSET = 32, SEGMENT_COUNT = 56 };
  const uptr *words = (const uptr *)libc;
  uptr segments = libc->base + *(uptr *)(libc->base + SEGMENTS_OFFSET);
  for (int word = 0; word < LINK_MAP_WORDS_SEARCHED; word++) {
    if (words[word] != segments || (u16)words[word + 2] != *(u16 *)(libc->base + SEGMENT_COUNT)) continue;
    link_map_segments_word = word;
    return true;
  }
  return false;
}

const Segment *elf_segments(const LinkMap *map, int *count) {
  const uptr *words = (const uptr *)map + link_map_segments_word;
  *count = words[0] ? (u16)words[2] : 0;
  return (const Segment *)words[0];
}

static const DynamicEntry *find_dynamic_entry(const LinkMap *map, i64 tag) {
  for (const DynamicEntry *entry = map->dynamic; entry && entry->tag; entry++)
    if (entry->tag == tag) return entry;
  return NULL;
}

uptr elf_dynamic_value(const LinkMap *map, i64 tag) {
  const DynamicEntry *entry = find_dynamic_entry(map, tag);
  return entry ? entry->value : 0;
}

/* The loader goes by a table of pointers to the dynamic entries, which is in the private part of the link map. */
void elf_hide_from_loader(const LinkMap *map, i64 tag) {
  const DynamicEntry *entry = find_dynamic_entry(map, tag), **words = (const DynamicEntry **)map;
  for (int word = sizeof *map / sizeof(uptr); entry && word < link_map_segments_word; word++)
    if (words[word] == entry) words[word] = NULL;
}

/* The loader relocates these addresses in place, unless the dynamic section is read-only. */
static const void *dynamic_address(const LinkMap *map, i64 tag) {
  uptr value = elf_dynamic_value(map, tag);
  return (const void *)(value && value < map->base ? map->base + value : value);
}

const char *elf_string(const LinkMap *map, uptr offset) {
  return (const char *)dynamic_address(map, DT_STRTAB) + offset;
}

static const ElfSymbol *symbol_if_named(const LinkMap *map, u32 index, const char *name) {
  enum { DT_VERSYM = 0x6ffffff0, OLD_VERSION = 0x8000 };
  const ElfSymbol *symbol = (const ElfSymbol *)dynamic_address(map, DT_SYMTAB) + index;
  const u16 *versions = dynamic_address(map, DT_VERSYM);
  if (!symbol->section || (versions && (versions[index] & OLD_VERSION))) return NULL;
  return text_equals(elf_string(map, symbol->name), name) ? symbol : NULL;
}

static const ElfSymbol *find_in_gnu_table(const LinkMap *map, const u32 *table, const char *name) {
  u32 hash = 5381;
  for (const char *at = name; *at; at++) hash = hash * 33 + (u8)*at;
  const u32 *buckets = table + 4 + 2 * table[2], *chain = buckets + table[0];
  for (u32 index = buckets[hash % table[0]]; index && index >= table[1]; index++) {
    u32 link = chain[index - table[1]];
    const ElfSymbol *symbol = (link | 1) == (hash | 1) ? symbol_if_named(map, index, name) : NULL;
    if (symbol || (link & 1)) return symbol;
  }
  return NULL;
}

static const ElfSymbol *find_in_classic_table(const LinkMap *map, const u32 *table, const char *name) {
  u32 hash = 0;
  for (const char *at = name; *at; at++) {
    hash = (hash << 4) + (u8)*at;
    hash = (hash ^ ((hash & 0xf0000000) >> 24)) & 0x0fffffff;
  }
  for (u32 index = table[2 + hash % table[0]]; index; index = table[2 + table[0] + index]) {
    const ElfSymbol *symbol = symbol_if_named(map, index, name);
    if (symbol) return symbol;
  }
  return NULL;
}

uptr elf_export_with_size(const LinkMap *map, const char *name, uptr *size) {
  const u32 *gnu_table = dynamic_address(map, DT_GNU_HASH),
            *table = gnu_table ? gnu_table : dynamic_address(map, DT_HASH);
  if (!table || !table[0]) return 0;
  const ElfSymbol *symbol = gnu_table ? find_in_gnu_table(map, table, name) : find_in_classic_table(map, table, name);
  if (symbol) *size = symbol->size;
  return symbol ? map->base + symbol->value : 0;
}

uptr elf_export(const LinkMap *map, const char *name) {
  uptr size;
  return elf_export_with_size(map, name, &size);
}

/* Only the hash table tells how many symbols there are. */
static u32 count_symbols(const LinkMap *map) {
  const u32 *classic = dynamic_address(map, DT_HASH), *table = dynamic_address(map, DT_GNU_HASH);
  if (!table) return classic ? classic[1] : 0;
  const u32 *buckets = table + 4 + 2 * table[2], *chain = buckets + table[0];
  u32 last = 0;
  for (u32 bucket = 0; bucket < table[0]; bucket++)
    if (buckets[bucket] > last) last = buckets[bucket];
  if (last < table[1]) return table[1];
  while (!(chain[last - table[1]] & 1)) last++;
  return last + 1;
}

void elf_visit_exports(const LinkMap *map, void (*visit)(const char *name, uptr address)) {
  const ElfSymbol *symbol = dynamic_address(map, DT_SYMTAB), *end = symbol + count_symbols(map);
  for (; symbol < end; symbol++)
    if (symbol->section) visit(elf_string(map, symbol->name), map->base + symbol->value);
}

void elf_export_tables(const LinkMap *map, MemoryVector *symbols, MemoryVector *names) {
  *symbols = (MemoryVector){(void *)dynamic_address(map, DT_SYMTAB), count_symbols(map) * sizeof(ElfSymbol)};
  *names = (MemoryVector){(void *)elf_string(map, 0), elf_dynamic_value(map, DT_STRSZ)};
}

uptr elf_build_id(const LinkMap *map, u8 id[LONGEST_BUILD_ID], u8 *scratch) {
  enum { NT_GNU_BUILD_ID = 3 };
  int count;
  const Segment *segment = elf_segments(map, &count);
  for (; count--; segment++) {
    uptr size = segment->size < RECORD_SCRATCH_SIZE ? segment->size : RECORD_SCRATCH_SIZE;
    uptr padding = segment->alignment == 8 ? 7 : 3;
    if (segment->type != PT_NOTE || !platform_read(map->base + segment->address, scratch, size)) continue;
    for (uptr at = 0; at + 16 <= size;) {
      const u32 *note = (const u32 *)(scratch + at);
      uptr body = (at + 12 + note[0] + padding) & ~padding;
      if (note[2] == NT_GNU_BUILD_ID && text_equals((const char *)(note + 3), "GNU") && note[1] <= LONGEST_BUILD_ID &&
          body + note[1] <= size) {
        bytes_copy(id, scratch + body, note[1]);
        return note[1];
      }
      at = (body + note[1] + padding) & ~padding;
    }
  }
  return 0;
}
