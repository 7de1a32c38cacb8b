/* Reads the headers of a mapped 64-bit PE image. */
#include "win.h"

#define SECTION_IS_CODE 0x20000000

typedef struct {
  u32 signature;
  u16 machine, section_count;
  u32 time_stamp, symbol_table[2];
  u16 optional_size, flags;
  u16 magic, unused[27];
  u32 image_size, headers_size, checksum, unused_too[10], directory_count;
  Extent directories[16];
} PeHeader;

typedef struct {
  u32 unused[6], name_count, functions, names, ordinals;
} ExportTable;

static const PeHeader *pe_header(uptr base) { return (const PeHeader *)(base + *(const u32 *)(base + 0x3c)); }

/* The loader's list also holds managed assemblies, which may be 32-bit. */
bool pe_is_image(uptr base) {
  enum { PE_SIGNATURE = 0x4550, MAGIC_64_BIT = 0x20b };
  PeHeader header;
  u32 offset;
  return platform_read(base + 0x3c, &offset, sizeof offset) && platform_read(base + offset, &header, sizeof header) &&
         header.signature == PE_SIGNATURE && header.magic == MAGIC_64_BIT;
}

Extent pe_directory(uptr base, int index) {
  const PeHeader *header = pe_header(base);
  Extent none = {0, 0};
  if ((u32)index >= header->directory_count) return none;
  return header->directories[index];
}

const Section *pe_sections(uptr base, int *count) {
  const PeHeader *header = pe_header(base);
  *count = header->section_count;
  return (const Section *)((uptr)&header->magic + header->optional_size);
}

static int compare_names(const u8 *left, const u8 *right) {
  while (*left && *left == *right) left++, right++;
  return *left - *right;
}

/* An export that is forwarded to another library counts as missing. */
uptr pe_export(uptr base, const char *name) {
  Extent directory = pe_directory(base, DIRECTORY_EXPORTS);
  const ExportTable *table = (const ExportTable *)(base + directory.start);
  for (u32 low = 0, high = directory.size ? table->name_count : 0; low < high;) {
    u32 middle = (low + high) / 2;
    int order = compare_names((const u8 *)name, (const u8 *)base + ((const u32 *)(base + table->names))[middle]);
    if (order < 0) high = middle;
    else if (order > 0) low = middle + 1;
    else {
      u32 offset = ((const u32 *)(base + table->functions))[((const u16 *)(base + table->ordinals))[middle]];
      return offset - directory.start < directory.size ? 0 : base + offset;
    }
  }
  return 0;
}

/* The time stamp and the size, by which symbol servers know a file, and the checksum. */
void pe_build_id(uptr base, u8 id[BUILD_ID_SIZE]) {
  const PeHeader *header = pe_header(base);
  u32 words[] = {header->time_stamp, header->image_size, header->checksum};
  for (int at = 0; at < BUILD_ID_SIZE; at++) id[at] = words[at / 4] >> (24 - at % 4 * 8);
}

bool library_has_code_at(uptr address) {
  const Library *library = library_at(address);
  int count = 0;
  if (!library || library->is_gone) return false;
  for (const Section *section = pe_sections(library->start, &count); count--; section++)
    if ((section->flags & SECTION_IS_CODE) && address - (library->start + section->start) < section->size) return true;
  return false;
}
