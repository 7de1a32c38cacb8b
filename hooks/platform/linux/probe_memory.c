/* Memory for the probes' entries, and the writing of code that other threads may be running. */
#include "linux.h"

#define AREA_SIZE (2 * settings.page_size)
#define AREA_CAPACITY 96
#define LOWEST_AREA 0x100000 /* a null pointer with an offset must still fault */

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

/* Far below comes first: no unloaded library has left a gap there, and neither the heap nor the stack grows there. */
static uptr map_area_near(uptr target) {
  uptr area = 0;
  for (uptr distance = JUMP_REACH - settings.page_size; !area && distance > settings.page_size;
       distance -= distance / 8)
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
