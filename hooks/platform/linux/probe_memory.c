/* Memory for the probes' entries, and the writing of code that other threads may be running. */
#include "linux.h"

#define AREA_SIZE (2 * settings.page_size)
#define AREA_CAPACITY 96
#define LOWEST_AREA 0x100000                 /* a null pointer with an offset must still fault */
#define LARGEST_WHOLE_CODE (8 * 1024 * 1024) /* a core file gets all of a mapping that has been written to */

typedef struct {
  uptr start, used;
} Area;
static Area areas[AREA_CAPACITY];

static bool is_within_reach(uptr from, uptr to) { return (from < to ? to - from : from - to) <= JUMP_REACH; }

static uptr map_area_at(uptr address) {
  enum { PRIVATE_ANONYMOUS = 0x22 };
  address = page_start(address);
  i64 mapped = SYSCALL(SYS_MMAP, address, AREA_SIZE, PROT_READ | PROT_EXEC, PRIVATE_ANONYMOUS, -1, 0);
  if (mapped == (i64)address) return address;
  if (mapped >= 0) SYSCALL(SYS_MUNMAP, mapped, AREA_SIZE);
  return 0;
}

/*
 * Far below comes first: no unloaded library has left a gap there, and neither the heap nor the stack grows there. It
 * stops short of the full reach, so that the same area serves the libraries above.
 */
static uptr map_area_near(uptr target) {
  uptr area = 0;
  for (uptr distance = JUMP_REACH - JUMP_REACH / 8; !area && distance > settings.page_size; distance -= distance / 8)
    if (target > distance + LOWEST_AREA) area = map_area_at(target - distance);
  for (uptr distance = settings.page_size; !area && distance < JUMP_REACH; distance += distance / 8)
    area = map_area_at(target + distance);
  return area;
}

/* Room for one entry that a short jump from `target` can reach, or 0. */
uptr probe_slot_near(uptr target, uptr earlier_slot) {
  if (earlier_slot && is_within_reach(earlier_slot, target)) return earlier_slot;
  for (Area *area = areas; area < areas + AREA_CAPACITY; area++) {
    if (!area->start && !(area->start = map_area_near(target))) return 0;
    if (area->used == AREA_SIZE || !is_within_reach(area->start, target)) continue;
    area->used += PROBE_SLOT_SIZE;
    return area->start + area->used - PROBE_SLOT_SIZE;
  }
  return 0;
}

/* The pages stay executable throughout, and each unit changes in one step. `size` is a multiple of a unit. */
bool code_write(uptr address, const u64 *code, uptr size) {
  uptr page = page_start(address), span = address + size - page;
  if (SYSCALL(SYS_MPROTECT, page, span, PROT_READ | PROT_WRITE | PROT_EXEC) < 0) return false;
  for (uptr at = 0; at < size / sizeof(CodeUnit); at++)
    ((volatile CodeUnit *)address)[at] = ((const CodeUnit *)code)[at];
  code_was_written(address, size);
  SYSCALL(SYS_MPROTECT, page, span, PROT_READ | PROT_EXEC);
  return true;
}

static void make_code_writable_once(const LinkMap *map) {
  int count;
  for (const Segment *segment = elf_segments(map, &count); count--; segment++) {
    if (segment->type != PT_LOAD || segment->flags != (PF_R | PF_X) || segment->size > LARGEST_WHOLE_CODE) continue;
    uptr start = page_start(map->base + segment->address), size = map->base + segment->address + segment->size - start;
    SYSCALL(SYS_MPROTECT, start, size, PROT_READ | PROT_WRITE | PROT_EXEC);
    SYSCALL(SYS_MPROTECT, start, size, PROT_READ | PROT_EXEC);
  }
}

/*
 * The kernel keeps a page that has been writable apart from its neighbours, so the probes would split libc and Python
 * into thirty mappings, for every fork to copy. Code that has all been writable stays one.
 */
void code_keep_mappings_whole(void) {
  if (WRITING_UNGUARDS_CODE) return;
  for (const LinkMap *map = glibc.loader->first; map; map = map->next)
    if (is_part_of_libc(map) || elf_export(map, "Py_AtExit")) make_code_writable_once(map);
}
