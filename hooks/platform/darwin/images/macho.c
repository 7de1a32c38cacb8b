/* Reads a mapped 64-bit Mach-O image. One in the shared cache has no file, and its segments lie far apart. */
#include "images.h"

#define COMMAND_EXPORT_TRIE 0x80000033u
#define COMMAND_DYLD_INFO 0x80000022u
#define TRIE_DEPTH_LIMIT 4096

/* The next of that kind; `after` is NULL for the first. */
const LoadCommand *macho_command(const MachHeader *header, u32 kind, const void *after) {
  const u8 *at = (const u8 *)(header + 1), *end = at + header->commands_size;
  if (after) at = (const u8 *)after + ((const LoadCommand *)after)->size;
  for (; at < end && ((const LoadCommand *)at)->size; at += ((const LoadCommand *)at)->size)
    if (((const LoadCommand *)at)->kind == kind) return (const LoadCommand *)at;
  return NULL;
}

const MachSegment *macho_segment(const MachHeader *header, const MachSegment *after) {
  return (const MachSegment *)macho_command(header, COMMAND_SEGMENT, after);
}

/* A name of 16 characters has no end mark. */
bool macho_name_is(const char name[16], const char *wanted) {
  for (int at = 0; at < 16 && (name[at] || wanted[at]); at++)
    if (name[at] != wanted[at]) return false;
  return true;
}

static const MachSegment *segment_named(const MachHeader *header, const char *name) {
  const MachSegment *segment = macho_segment(header, NULL);
  while (segment && !macho_name_is(segment->name, name)) segment = macho_segment(header, segment);
  return segment;
}

const MachSection *macho_section_named(const MachHeader *header, const char *name) {
  for (const MachSegment *segment = NULL; (segment = macho_segment(header, segment));)
    for (const MachSection *section = (const MachSection *)(segment + 1), *end = section + segment->section_count;
         section < end; section++)
      if (macho_name_is(section->name, name)) return section;
  return NULL;
}

uptr macho_slide(const MachHeader *header) {
  const MachSegment *text = segment_named(header, "__TEXT");
  return (uptr)header - (text ? text->address : 0);
}

const void *macho_linker_data(const MachHeader *header, u32 file_offset) {
  const MachSegment *tables = segment_named(header, "__LINKEDIT");
  return tables ? (const void *)(macho_slide(header) + tables->address - tables->offset + file_offset) : NULL;
}

const u8 *macho_uuid(const MachHeader *header) {
  const LoadCommand *command = macho_command(header, COMMAND_UUID, NULL);
  return command ? (const u8 *)command->words : NULL;
}

static u64 take_number(const u8 **at) {
  u64 value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    value |= (u64)(**at & 127) << shift;
    if (*(*at)++ < 128) break;
  }
  return value;
}

static const u8 *export_trie(const MachHeader *header) {
  enum { TRIE_IN_DYLD_INFO = 8 };
  const LoadCommand *own = macho_command(header, COMMAND_EXPORT_TRIE, NULL);
  const LoadCommand *info = own ? NULL : macho_command(header, COMMAND_DYLD_INFO, NULL);
  const u32 *place = own ? own->words : info ? info->words + TRIE_IN_DYLD_INFO : NULL;
  return place && place[1] ? macho_linker_data(header, place[0]) : NULL;
}

/* Takes the name as C spells it. One that is passed on from another image, or chosen at run time, is missing. */
uptr macho_export(const MachHeader *header, const char *name) {
  enum { NOT_PLAIN = 0x1b };
  char spelled[128] = "_";
  const u8 *trie = export_trie(header), *node = trie;
  if (text_length(name) + 2 > sizeof spelled) return 0;
  text_append(spelled + 1, name);
  name = spelled;
  for (int depth = 0; node && depth < TRIE_DEPTH_LIMIT; depth++) {
    u64 size = take_number(&node);
    if (!*name && size) return !(take_number(&node) & NOT_PLAIN) ? (uptr)header + take_number(&node) : 0;
    const u8 *edge = node + size + 1;
    int edges = node[size];
    const char *taken = "";
    /* Apple's newer linker also writes edges with no label. One is followed where no other fits. */
    for (node = NULL; edges-- && !*taken;) {
      const char *label = (const char *)edge;
      edge += text_length(label) + 1;
      u64 child = take_number(&edge);
      if (text_starts_with(name, label)) node = trie + child, taken = label;
    }
    name += text_length(taken);
  }
  return 0;
}

uptr platform_library_export(const Library *library, const char *name) { return macho_export(library->map, name); }

/* Only Python is looked for, and the shared cache has none. */
uptr platform_find_export(const char *name) {
  uptr address = 0;
  for (const Library *library = libraries.slots; library < libraries.slots + libraries.count && !address; library++)
    if (library->map && !library->is_trusted) address = macho_export(library->map, name);
  return address;
}
