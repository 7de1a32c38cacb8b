/* Finds glibc's private tables, which it does not export, in the code that uses them. */
#include "attach.h"

#define CODE_READ 96

static bool is_variable_of(const Library *library, uptr address) {
  int count;
  const Segment *segment = elf_segments(library->map, &count);
  for (; count--; segment++)
    if (segment->type == PT_LOAD && (segment->flags & PF_W) &&
        address - (library->map->base + segment->address) < segment->size)
      return true;
  return false;
}

/* The first variable whose address the function takes, or 0. */
uptr libc_table_used_by(const char *function) {
  enum { LEA = 0x8d, RIP_RELATIVE_MASK = 0xc7, RIP_RELATIVE = 0x05, LEA_SIZE = 7 };
  uptr start = libc_export(function);
  const Library *library = library_at(start);
  u8 code[CODE_READ];
  if (!library || !platform_read(start, code, sizeof code)) return 0;
  for (const u8 *at = code; at + LEA_SIZE <= code + sizeof code; at++) {
    if ((at[0] & 0xf8) != 0x48 || at[1] != LEA || (at[2] & RIP_RELATIVE_MASK) != RIP_RELATIVE) continue;
    uptr address = start + (at - code) + LEA_SIZE + *(const int *)(at + 3);
    if (is_variable_of(library, address)) return address;
  }
  return 0;
}
