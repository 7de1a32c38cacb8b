/* Chooses what to audit, and when. */
#include "audit.h"

Audited audited;

void audit_start(void) {
  if (!audited.scratch) audited.scratch = platform_reserve(AUDIT_SCRATCH_SIZE);
  references_start();
  platform_start_audit();
}

const Library *audited_library_at(uptr address) {
  for (int index = 0; address >= audited.low && address < audited.high && index < audited.count; index++)
    if (address >= audited.libraries[index]->start && address < audited.libraries[index]->end)
      return audited.libraries[index];
  return NULL;
}

/* Returns whether any library waits for this kind of audit. */
static bool gather_audited(AuditNeed need) {
  audited.count = 0;
  audited.low = ~(uptr)0;
  audited.high = 0;
  for (Library *library = libraries.slots; library < libraries.slots + libraries.count; library++) {
    if (library->audit_need != need || audited.count == AUDITED_CAPACITY) continue;
    library->audit_need = NO_AUDIT;
    audited.libraries[audited.count++] = library;
    if (library->start < audited.low) audited.low = library->start;
    if (library->end > audited.high) audited.high = library->end;
  }
  return audited.count && audited.scratch;
}

void audit_dying_libraries(void) {
  Record record;
  while (gather_audited(AUDIT_FOR_UNMAP)) {
    u64 start = platform_now();
    references_check();
    platform_audit_callbacks();
    audit_globals(false);
    if (!record_begin(&record, "audit")) return;
    record_number(&record, "duration", record.time - start);
    record_flag(&record, "truncated", references_overflowed());
    record_end(&record);
  }
}

/* A pointer to freed memory comes to point into a library that is mapped there. It must not count at the unload. */
void audit_new_libraries(void) {
  while (gather_audited(AUDIT_FOR_ACCIDENTS)) audit_globals(true);
}
