/* Turns Windows' UTF-16 into the UTF-8 of the trace. */
#include "win.h"

#define LONGEST_WIDE_TEXT 32768

uptr wide_length(const u16 *wide) {
  uptr length = 0;
  while (length < LONGEST_WIDE_TEXT && wide[length]) length++;
  return length;
}

static bool is_surrogate_pair(const u16 *wide, const u16 *end) {
  return (wide[0] & 0xfc00) == 0xd800 && wide + 1 < end && (wide[1] & 0xfc00) == 0xdc00;
}

/* Text that is too long is cut. */
void text_from_wide(char to[PATH_SIZE], const u16 *wide, uptr count) {
  char *limit = to + PATH_SIZE - 5;
  for (const u16 *end = wide + count; wide < end && to < limit; wide++) {
    u32 code_point = *wide;
    if (is_surrogate_pair(wide, end)) code_point = 0x10000 + ((code_point & 0x3ff) << 10) + (*++wide & 0x3ff);
    to = text_append_character(to, code_point);
  }
  *to = 0;
}

/* Uses the record's scratch memory. */
void record_wide(Record *record, const char *key, const u16 *wide, uptr count) {
  text_from_wide((char *)record->scratch, wide, count);
  record_text(record, key, (const char *)record->scratch);
}

/* Makes two spellings of a path equal. */
void text_fold(char *text) {
  for (; *text; text++) *text = *text == '\\' ? '/' : *text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text;
}
