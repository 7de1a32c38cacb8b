/*
 * The driver tells of a failed assertion in a kernel only by a line on stderr, for each of the kernel's threads:
 *
 *   FILE:LINE: FUNCTION: block: [0,0,0], thread: [3,0,0] Assertion `CONDITION` failed.
 *
 * Only such lines are recorded. The C library may write one in several pieces.
 */
#include "cuda.h"

#define STDERR 2
#define LONGEST_LINE 4000
#define PIECE_SIZE 8192
#define MOST_ASSERTS 8

static struct {
  volatile uptr is_busy;
  char piece[PIECE_SIZE], line[LONGEST_LINE + 1];
  uptr line_length; /* 0 while the line cannot be one of the driver's */
  u64 recorded[MOST_ASSERTS];
  int recorded_count;
} watch;

static bool has_line_number(const char *text, const char *end) {
  for (; text < end; text++) {
    if (*text != ':') continue;
    const char *after = text + 1;
    while (after < end && *after >= '0' && *after <= '9') after++;
    if (after > text + 1 && after + 1 < end && after[0] == ':' && after[1] == ' ') return true;
  }
  return false;
}

static void record_if_new(const char *line) {
  Record record;
  const char *block = text_find(line, ": block: [");
  if (!block || !text_find(block, "] Assertion `") || watch.recorded_count == MOST_ASSERTS) return;
  u64 place = 0;
  for (const char *at = line; at < block; at++) place = mixed(place, *at);
  for (int index = 0; index < watch.recorded_count; index++)
    if (watch.recorded[index] == place) return;
  watch.recorded[watch.recorded_count++] = place;
  if (!record_begin(&record, "cuda-assert")) return;
  record_text(&record, "text", line);
  record_end(&record);
}

static void take_piece(const char *text, const char *end) {
  while (text < end) {
    const char *stop = text;
    while (stop < end && *stop != '\n') stop++;
    /* What the program has left on the line, such as a progress bar, is no part of it. */
    bool is_start = has_line_number(text, stop);
    if (is_start) watch.line_length = 0;
    if (is_start || watch.line_length)
      while (text < stop && watch.line_length < LONGEST_LINE) watch.line[watch.line_length++] = *text++;
    if (stop == end) return;
    watch.line[watch.line_length] = 0;
    record_if_new(watch.line);
    watch.line_length = 0;
    text = stop + 1;
  }
}

/* It may come from a signal handler, so a write that finds another here is passed over, and never waits. */
static void on_write(Call *call) {
  if ((int)call_argument(call, 0) != STDERR || !launch_count() || !records_active()) return;
  if (atomic_swap_if(&watch.is_busy, false, true)) return;
  uptr size = smaller(call_argument(call, 2), PIECE_SIZE);
  if (platform_read(call_argument(call, 1), watch.piece, size)) take_piece(watch.piece, watch.piece + size);
  release_fence();
  watch.is_busy = false;
}

/* At the program's start, when no other thread can be in that function. */
void asserts_watch(void) {
  uptr target = elf_export(glibc.libc, "write"), original = 0;
  if (target) probes_install_optional(&target, 1, on_write, &original);
}
