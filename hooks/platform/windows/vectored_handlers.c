/* Keeps the recorder's two vectored exception handlers around the program's, and notes those for the audit. */
#include "win.h"

#define NODE_WORDS 6
#define EARLIER_HANDLERS_LIMIT 256

static volatile uptr first_handle, last_handle;

static void put_own_handler(bool is_first);

PROBE(IN_NTDLL, uptr, RtlAddVectoredExceptionHandler, (u32 is_first, uptr function)) {
  uptr handle = ORIGINAL(RtlAddVectoredExceptionHandler)(is_first, function);
  if (!handle || !records_active()) return handle;
  put_own_handler(is_first != 0);
  note_callback(EXCEPTION_HANDLER, handle, function, false);
  return handle;
}

PROBE(IN_NTDLL, u32, RtlRemoveVectoredExceptionHandler, (uptr handle)) {
  forget_callback(EXCEPTION_HANDLER, handle);
  return ORIGINAL(RtlRemoveVectoredExceptionHandler)(handle);
}

static void put_own_handler(bool is_first) {
  volatile uptr *kept = is_first ? &first_handle : &last_handle;
  uptr handle =
           ORIGINAL(RtlAddVectoredExceptionHandler)(is_first, (uptr)(is_first ? on_first_chance : on_passed_to_frames)),
       old;
  if (!handle) return;
  do old = *kept;
  while (atomic_swap_if(kept, old, handle) != old);
  if (old) ORIGINAL(RtlRemoveVectoredExceptionHandler)(old);
}

/* A handle is a node of a ring. The recorder's own shows where in a node the function is, and the rest are the
 * program's. */
static void note_earlier_handlers(void) {
  int word = 2;
  while (word < NODE_WORDS && nt.RtlDecodePointer(read_pointer(first_handle + 8 * word)) != (uptr)on_first_chance)
    word++;
  uptr node = word < NODE_WORDS ? read_pointer(first_handle) : 0;
  for (int left = EARLIER_HANDLERS_LIMIT; left-- && node && node != last_handle; node = read_pointer(node)) {
    uptr function = nt.RtlDecodePointer(read_pointer(node + 8 * word));
    if (library_has_code_at(function)) note_callback(EXCEPTION_HANDLER, node, function, true);
  }
}

bool vectored_handlers_start(void) {
  put_own_handler(true);
  put_own_handler(false);
  if (first_handle && last_handle) note_earlier_handlers();
  return first_handle && last_handle;
}
