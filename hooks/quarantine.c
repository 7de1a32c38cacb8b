/* --quarantine: keeps the addresses of unloaded libraries from being reused, so that every stale use faults. */
#include "libraries.h"

#define QUARANTINED_RANGES 1000 /* on Linux, each may cost one of the process's 65,530 mappings */
#define QUARANTINED_BYTES (16ull << 30)
#define SHARE_OF_ADDRESS_LIMIT 16

typedef struct {
  uptr start, size;
} HeldRange;

typedef struct {
  HeldRange held[QUARANTINED_RANGES]; /* a queue */
  u64 first, count, bytes;
} Quarantine;
static Quarantine quarantine;

static void release_oldest_range(void) {
  HeldRange *oldest = &quarantine.held[quarantine.first++ % QUARANTINED_RANGES];
  uptr size = oldest->size;
  oldest->size = 0;
  platform_unblock_range(oldest->start, size);
  quarantine.bytes -= size;
  quarantine.count--;
}

void quarantine_hold(uptr start, uptr end) {
  uptr size = end - start, budget = platform_address_limit() / SHARE_OF_ADDRESS_LIMIT;
  if (budget > QUARANTINED_BYTES) budget = QUARANTINED_BYTES;
  if (size > budget || !platform_block_range(start, size)) return;
  while (quarantine.count == QUARANTINED_RANGES || quarantine.bytes + size > budget) release_oldest_range();
  HeldRange *range = &quarantine.held[(quarantine.first + quarantine.count++) % QUARANTINED_RANGES];
  range->start = start;
  range->size = size;
  quarantine.bytes += size;
}

bool quarantine_holds(uptr address) {
  for (int index = 0; quarantine.count && index < QUARANTINED_RANGES; index++)
    if (address - quarantine.held[index].start < quarantine.held[index].size) return true;
  return false;
}

/* An attach has ended. Like quarantine_hold, it is for the thread that may change the table of libraries. */
void quarantine_release(void) {
  while (quarantine.count) release_oldest_range();
}
