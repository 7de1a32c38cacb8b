/* Matches libraries against the patterns of --keep-loaded. */
#include "libraries.h"

/* Returns the rest of the pattern if its first element, such as `a`, `?` or `[0-9]`, matches the character. */
static const char *match_character(const char *pattern, char character) {
  const char *at = pattern + 1;
  if (*pattern != '[') return *pattern && (*pattern == '?' || *pattern == character) ? at : NULL;
  bool is_negated = *at == '!', is_member = false;
  for (at += is_negated; *at && *at != ']'; at++) {
    char first = *at, last = at[1] == '-' && at[2] && at[2] != ']' ? *(at += 2) : first;
    if (character >= first && character <= last) is_member = true;
  }
  if (!*at) return character == '[' ? pattern + 1 : NULL;
  return is_member != is_negated ? at + 1 : NULL;
}

/* What follows a dot may be left out: libgomp and libgomp.so both match libgomp.so.1. */
static bool matches_glob(const char *pattern, const char *name) {
  const char *after_star = NULL, *retry = NULL, *rest;
  while (*name && (*pattern || *name != '.')) {
    if (*pattern == '*') after_star = ++pattern, retry = name;
    else if ((rest = match_character(pattern, *name))) pattern = rest, name++;
    else if (after_star) pattern = after_star, name = ++retry;
    else return false;
  }
  while (*pattern == '*') pattern++;
  return !*pattern;
}

/* Adds "kept_by": the indexes of the patterns that match, and returns whether there are any. */
bool record_keep_loaded_matches(Record *record, const char *patterns, const char *name, const char *path) {
  bool is_kept = false;
  int index = 0;
  for (const char *pattern = patterns; *pattern; pattern += text_length(pattern) + 1, index++) {
    bool is_path = text_basename(pattern) != pattern;
    if (!matches_glob(pattern, is_path ? name : text_basename(name)) &&
        !matches_glob(pattern, is_path ? path : text_basename(path)))
      continue;
    if (!is_kept) record_open(record, "kept_by", '[');
    is_kept = true;
    record_number(record, NULL, index);
  }
  if (is_kept) record_close(record, ']');
  return is_kept;
}
