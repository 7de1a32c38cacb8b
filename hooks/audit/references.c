/* The references that audits have found, watched until they are cleared or the program ends. */
#include "../arch/arch.h"
#include "audit.h"

#define REFERENCE_CAPACITY 2048

typedef struct {
  Reference *slots;
  volatile int count;
  bool overflowed;
} References;
static References references;

void references_start(void) {
  Reference *slots = references.slots ? references.slots : platform_reserve(REFERENCE_CAPACITY * sizeof(Reference));
  references = (References){.slots = slots};
}

bool references_overflowed(void) { return references.overflowed; }

const char *reference_kind_name(ReferenceKind kind) {
  static const char *const NAMES[] = {
      NULL,           "global",       "key-destructor",    "signal-handler",  "exit-handler",   "fork-handler",
      "thread",       "fls-callback", "exception-handler", "console-handler", "timer-callback", "heap",
      "thread-local", "python-object"};
  return NAMES[kind];
}

static void record_described(const char *type, const Reference *reference, ReferenceKind kind,
                             DescribeReference *describe, const void *subject) {
  Record record;
  if (reference->is_accident || !record_begin(&record, type)) return;
  record_about(&record, reference->target, holder_key(kind, reference->holder));
  record_text(&record, "kind", reference_kind_name(kind));
  record_number(&record, "holder", reference->holder);
  record_number(&record, "target", reference->target);
  if (reference->routine) record_number(&record, "routine", reference->routine);
  record_flag(&record, "blocks_faults", reference->blocks_faults);
  if (describe) describe(&record, subject);
  record_end(&record);
  platform_mark_change(record.time);
}

static void clear(Reference *reference, ReferenceKind kind) {
  record_described("reference-cleared", reference, kind, NULL, NULL);
  release_fence();
  reference->kind = NO_REFERENCE;
}

void reference_add(const Reference *reference) { reference_add_described(reference, NULL, NULL); }

/* One that is known already belongs to an earlier library at that address, or to none. The last audit tells it anew. */
void reference_add_described(const Reference *reference, DescribeReference *describe, const void *subject) {
  Reference *end = references.slots + references.count, *free_slot = end;
  if (!references.slots) return;
  for (Reference *known = references.slots; known < end; known++) {
    if (known->kind == reference->kind && known->holder == reference->holder && known->target == reference->target) {
      if (reference->is_final) record_described("reference", reference, reference->kind, describe, subject);
      known->is_final = reference->is_final;
      return;
    }
    if (known->kind == NO_REFERENCE && free_slot == end) free_slot = known;
  }
  if (free_slot == references.slots + REFERENCE_CAPACITY) {
    references.overflowed = true;
    return;
  }
  Reference unpublished = *reference;
  unpublished.kind = NO_REFERENCE;
  *free_slot = unpublished;
  record_described("reference", reference, reference->kind, describe, subject);
  release_fence();
  free_slot->kind = reference->kind;
  if (free_slot == end) references.count++;
}

static bool still_holds(const Reference *reference, ReferenceKind kind) {
  if (reference->is_final) return true;
  if (reference->slot && read_pointer(reference->slot) != reference->target) return false;
  if (kind >= HEAP) return deep_reference_is_live(reference);
  return kind == GLOBAL ? library_at(reference->holder) != NULL : platform_still_holds(reference, kind);
}

/* Safe from any thread, and in a signal handler. */
void references_check(void) {
  if (!platform_owns_memory()) return;
  for (Reference *reference = references.slots; reference < references.slots + references.count; reference++) {
    ReferenceKind kind = reference->kind;
    acquire_fence();
    if (kind != NO_REFERENCE && !still_holds(reference, kind)) clear(reference, kind);
  }
}

/* The holder is being set anew, though perhaps to the same address, where another library now has a function. */
void references_clear(ReferenceKind kind, uptr holder) {
  for (Reference *reference = references.slots; reference < references.slots + references.count; reference++)
    if (reference->kind == kind && reference->holder == holder) clear(reference, kind);
}

void references_keep_deep(bool (*is_kept)(const Reference *)) {
  for (Reference *reference = references.slots; reference < references.slots + references.count; reference++)
    if (reference->kind >= HEAP && !is_kept(reference)) clear(reference, reference->kind);
}

bool reference_is_known(uptr slot, uptr target) {
  for (const Reference *known = references.slots; known < references.slots + references.count; known++)
    if (known->kind != NO_REFERENCE && known->slot == slot && known->target == target) return true;
  return false;
}

bool references_are_held_by(const Library *library) {
  for (const Reference *known = references.slots; known < references.slots + references.count; known++)
    if (known->kind == GLOBAL && !known->is_accident && library_at(known->holder) == library) return true;
  return false;
}

/* Of the variables that hold `target`, the last one that this code addresses, directly or through the GOT; or 0. */
uptr variable_read_by(uptr code, uptr size, uptr target) {
  u8 bytes[CODE_SEARCHED];
  if (size > sizeof bytes || !platform_read(code, bytes, size)) return 0;
  for (uptr end = size; end > 0; end--) {
    uptr operand = operand_address(bytes, end, code);
    if (!operand) continue;
    uptr indirect = read_pointer(operand);
    for (const Reference *known = references.slots; known < references.slots + references.count; known++)
      if (known->kind == GLOBAL && known->target == target && (known->holder == operand || known->holder == indirect))
        return known->holder;
  }
  return 0;
}
