/* Small steps on top of the platform's reads and atomics. */
#include "recorder.h"

uptr read_pointer(uptr address) {
  uptr value;
  return platform_read(address, &value, sizeof value) ? value : 0;
}

void atomic_raise(volatile uptr *cell, uptr value) {
  for (uptr held; (held = *cell) < value;) atomic_swap_if(cell, held, value);
}
