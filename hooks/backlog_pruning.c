/*
 * Chooses what a backlog keeps: its recent records, and of the older ones what a fault could still need. That is each
 * library that is mapped or is still pointed into, and each one's last stay at an address; with the calls that moved
 * it.
 */
#include "backlog.h"

#define RECENT_ENTRIES 512
#define RECENT_BYTES (128 * 1024)
#define FEWEST_RECENT_ENTRIES 32
#define LAST_OCCUPANTS_KEPT 64

EntryKind entry_kind_of(const char *type) {
  static const struct {
    char type[24]; /* a pointer would have to be relocated in every program that the job starts */
    EntryKind kind;
  } KINDS[] = {
      {"open", ENTRY_OPEN},
      {"loading", ENTRY_LOADING},
      {"map", ENTRY_MAP},
      {"close", ENTRY_CLOSE},
      {"unloading", ENTRY_UNLOADING},
      {"unmap", ENTRY_UNMAP},
      {"opened", ENTRY_LOAD_END},
      {"open-failed", ENTRY_LOAD_END},
      {"range-reused", ENTRY_REUSE},
      {"reference", ENTRY_REFERENCE},
      {"reference-cleared", ENTRY_CLEARED},
      {"handler", ENTRY_HANDLER},
      {"handlers", ENTRY_HANDLER},
      {"callback", ENTRY_CALLBACK},
      {"pool", ENTRY_POOL},
      {"mark", ENTRY_MARK},
      {"recording", ENTRY_ESSENTIAL},
      {"python", ENTRY_ESSENTIAL},
      {"fork", ENTRY_FORK},
      {"phase", ENTRY_ESSENTIAL},
      {"variable", ENTRY_LASTING},
      {"dll-directory", ENTRY_LASTING},
      {"cuda-driver", ENTRY_LASTING},
      {"cuda-error", ENTRY_LASTING},
      {"cuda-failure", ENTRY_LASTING},
      {"cuda-launch", ENTRY_LASTING},
      {"cuda-assert", ENTRY_LASTING},
      {"cuda-recovery", ENTRY_LASTING},
      {"thread-refused", ENTRY_LASTING},
      {"no-space", ENTRY_LASTING},
      {"deep-audit", ENTRY_LASTING},
      {"import-failed", ENTRY_LASTING},
      {"python-exception", ENTRY_LASTING},
      {"daemon-thread", ENTRY_LASTING},
      {"exit-call", ENTRY_LASTING},
  };
  for (int index = 0; index < COUNT(KINDS); index++)
    if (text_equals(type, KINDS[index].type)) return KINDS[index].kind;
  return ENTRY_PASSING;
}

typedef bool EntryTest(const BacklogEntry *found, const BacklogEntry *own);

static bool has_same_addresses(const BacklogEntry *found, const BacklogEntry *own) {
  return found->first == own->first && found->second == own->second;
}

static bool is_same_occupant(const BacklogEntry *found, const BacklogEntry *own) {
  return has_same_addresses(found, own) && found->file == own->file;
}

static bool is_same_and_kept(const BacklogEntry *found, const BacklogEntry *own) {
  return found->is_needed && own->file && is_same_occupant(found, own);
}

static bool has_same_thread(const BacklogEntry *found, const BacklogEntry *own) { return found->thread == own->thread; }

static bool covers_first(const BacklogEntry *found, const BacklogEntry *own) {
  return found->first <= own->first && own->first < found->second;
}

static bool covers_either(const BacklogEntry *found, const BacklogEntry *own) {
  return covers_first(found, own) || (found->first <= own->second && own->second < found->second);
}

enum { EARLIER = -1, LATER = 1 };

/* The nearest of that kind to pass the test, or NULL. */
static BacklogEntry *nearest(Backlog *backlog, const BacklogEntry *own, int direction, EntryKind kind,
                             EntryTest *test) {
  for (int index = own - backlog->entries + direction; index >= 0 && index < backlog->count; index += direction)
    if (backlog->entries[index].kind == kind && test(&backlog->entries[index], own)) return &backlog->entries[index];
  return NULL;
}

static void need_earlier(Backlog *backlog, const BacklogEntry *own, EntryKind kind, EntryTest *test) {
  BacklogEntry *found = nearest(backlog, own, EARLIER, kind, test);
  if (found) found->is_needed = true;
}

/* A registration matters for as long as its code is mapped, or the unload of that is kept. */
static bool outlives_its_library(Backlog *backlog, const BacklogEntry *entry, EntryTest *is_its_library) {
  const BacklogEntry *unmap = nearest(backlog, entry, LATER, ENTRY_UNMAP, is_its_library);
  return unmap && !unmap->is_needed;
}

static bool is_old_entry_needed(Backlog *backlog, const BacklogEntry *entry, Thrift thrift, int *last_occupants) {
  switch (entry->kind) {
  case ENTRY_ESSENTIAL:
  case ENTRY_FORK: return true;
  case ENTRY_LASTING: return thrift == KEEP_ALL_OF_USE;
  case ENTRY_MAP: return thrift <= KEEP_MAPS && !nearest(backlog, entry, LATER, ENTRY_UNMAP, has_same_addresses);
  case ENTRY_UNMAP:
    if (!nearest(backlog, entry, EARLIER, ENTRY_MAP, has_same_addresses)) return true; /* the trace has its map */
    return thrift == KEEP_ALL_OF_USE && !nearest(backlog, entry, LATER, ENTRY_UNMAP, is_same_occupant) &&
           ++*last_occupants <= LAST_OCCUPANTS_KEPT;
  case ENTRY_REFERENCE:
    return thrift <= KEEP_REFERENCES && !nearest(backlog, entry, LATER, ENTRY_CLEARED, has_same_addresses);
  case ENTRY_CLEARED: return !nearest(backlog, entry, EARLIER, ENTRY_REFERENCE, has_same_addresses);
  case ENTRY_HANDLER: return thrift == KEEP_ALL_OF_USE && !outlives_its_library(backlog, entry, covers_either);
  case ENTRY_MARK: return !nearest(backlog, entry, LATER, ENTRY_MARK, has_same_addresses);
  case ENTRY_CALLBACK:
  case ENTRY_POOL:
    return thrift == KEEP_ALL_OF_USE && !nearest(backlog, entry, LATER, entry->kind, has_same_addresses) &&
           !outlives_its_library(backlog, entry, covers_first);
  default: return false;
  }
}

static void need_causes(Backlog *backlog, const BacklogEntry *entry, Thrift thrift) {
  if (entry->kind == ENTRY_CLEARED) need_earlier(backlog, entry, ENTRY_REFERENCE, has_same_addresses);
  if (entry->kind == ENTRY_REFERENCE) need_earlier(backlog, entry, ENTRY_UNMAP, covers_first);
  if (entry->kind == ENTRY_UNMAP) need_earlier(backlog, entry, ENTRY_MAP, has_same_addresses);
  if (thrift > KEEP_REFERENCES) return;
  if (entry->kind == ENTRY_UNMAP) need_earlier(backlog, entry, ENTRY_UNLOADING, has_same_thread);
  if (entry->kind == ENTRY_UNLOADING) need_earlier(backlog, entry, ENTRY_CLOSE, has_same_thread);
  if (entry->kind == ENTRY_MAP) need_earlier(backlog, entry, ENTRY_LOADING, has_same_thread);
  if (entry->kind == ENTRY_LOADING) need_earlier(backlog, entry, ENTRY_OPEN, has_same_thread);
}

/* With no room for another, the oldest grows: to doubt too much is the lesser harm. */
static void forget_range(Backlog *backlog, const BacklogEntry *entry) {
  ForgottenRange *end = backlog->forgotten + backlog->forgotten_count, *range = backlog->forgotten, *oldest = range;
  for (; range < end && (range->start != entry->first || range->end != entry->second); range++)
    if (range->time < oldest->time) oldest = range;
  if (range == backlog->forgotten + FORGOTTEN_RANGES) range = oldest;
  else if (range == end) {
    backlog->forgotten_count++;
    range->time = range->end = 0;
    range->start = entry->first;
  }
  range->start = smaller(range->start, entry->first);
  if (entry->second > range->end) range->end = entry->second;
  if (entry->time > range->time) range->time = entry->time;
}

/* A library's later stay at the same address tells all that an earlier one would. */
static bool hides_an_occupant(Backlog *backlog, const BacklogEntry *dropped) {
  if (dropped->kind == ENTRY_MAP) return !nearest(backlog, dropped, LATER, ENTRY_UNMAP, is_same_and_kept);
  return dropped->kind == ENTRY_REUSE;
}

/* A later record only ever needs earlier ones, so one pass from the end finds them all. */
static void mark_needed(Backlog *backlog, Thrift thrift) {
  int recent = thrift == KEEP_ALL_OF_USE ? RECENT_ENTRIES : FEWEST_RECENT_ENTRIES, last_occupants = 0;
  uptr later_bytes = 0;
  for (int index = 0; index < backlog->count; index++) backlog->entries[index].is_needed = false;
  for (BacklogEntry *entry = backlog->entries + backlog->count; entry-- > backlog->entries;) {
    bool is_recent = recent-- > 0 && later_bytes < RECENT_BYTES;
    later_bytes += entry->length;
    /* Each fork that fails writes its parent's past again. */
    if (entry->kind == ENTRY_FORK && recent > FEWEST_RECENT_ENTRIES) recent = FEWEST_RECENT_ENTRIES;
    if (!entry->is_needed) entry->is_needed = is_recent || is_old_entry_needed(backlog, entry, thrift, &last_occupants);
    if (entry->is_needed) need_causes(backlog, entry, thrift);
  }
}

void backlog_prune(Backlog *backlog, Thrift thrift) {
  char *from = backlog->text + BACKLOG_HEADING_SIZE, *to = from;
  BacklogEntry *kept = backlog->entries;
  bool is_load_kept = false;
  mark_needed(backlog, thrift);
  for (BacklogEntry *entry = backlog->entries; entry < backlog->entries + backlog->count; entry++) {
    uptr length = entry->length;
    if (entry->kind == ENTRY_MAP) is_load_kept = entry->is_needed;
    if (entry->kind == ENTRY_OPEN) is_load_kept &= entry->is_needed;
    if (entry->is_needed || (entry->kind == ENTRY_LOAD_END && is_load_kept)) {
      for (uptr at = 0; at < length; at++) *to++ = from[at];
      *kept++ = *entry;
    } else if (hides_an_occupant(backlog, entry)) forget_range(backlog, entry);
    from += length;
  }
  backlog->count = kept - backlog->entries;
  backlog->length = to - (backlog->text + BACKLOG_HEADING_SIZE);
}
