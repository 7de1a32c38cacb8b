/* The callbacks that libc and the kernel keep when a library goes: key destructors, signal and exit handlers. */
#include "audit.h"

typedef struct {
  uptr sequence, destructor; /* the sequence is odd while the key exists */
} LibcKey;

/* A run sees every key made, and needs no knowledge of libc's table. */
static uptr seen_destructors[KEY_CAPACITY];
static const volatile LibcKey *libc_keys;

typedef struct {
  uptr key_destructors[KEY_CAPACITY], signal_handlers[SIGNAL_LIMIT];
} RecordedCallbacks;
static RecordedCallbacks recorded_callbacks;

void platform_start_audit(void) {
  owned_callbacks_start();
  threads_start();
  recorded_callbacks = (RecordedCallbacks){0};
  for (int key = 0; key < KEY_CAPACITY; key++) seen_destructors[key] = 0;
}

void note_signal_handler(const Call *call, int signal, uptr handler) {
  const Library *library = library_at(handler);
  if (library || handler < settings.page_size)
    references_clear(SIGNAL_HANDLER, signal); /* not for a stale one, put back */
  if (!library || !library->can_unload || signal <= 0 || signal >= SIGNAL_LIMIT) return;
  if (recorded_callbacks.signal_handlers[signal] == handler) return;
  recorded_callbacks.signal_handlers[signal] = handler;
  record_callback(call, SIGNAL_HANDLER, signal, handler);
}

void on_key_create(Call *call) {
  u32 *key = (u32 *)call_argument(call, 0);
  uptr destructor = call_argument(call, 1);
  if (!records_active()) return;
  int error = ((int (*)(u32 *, uptr))call->destination)(key, destructor);
  call_return(call, error);
  if (error || *key >= KEY_CAPACITY) return;
  seen_destructors[*key] = destructor;
  if (!destructor || recorded_callbacks.key_destructors[*key] == destructor) return;
  recorded_callbacks.key_destructors[*key] = destructor;
  record_callback(call, KEY_DESTRUCTOR, *key, destructor);
}

void on_key_delete(Call *call) {
  u32 key = call_argument(call, 0);
  if (key < KEY_CAPACITY && seen_destructors[key]) seen_destructors[key] = 0; /* Python deletes one in every fork */
  references_clear(KEY_DESTRUCTOR, key);
}

void keys_read_from_libc(uptr table) { libc_keys = (const LibcKey *)table; }

uptr key_destructor(uptr key) {
  if (!libc_keys) return seen_destructors[key];
  return libc_keys[key].sequence & 1 ? libc_keys[key].destructor : 0;
}

static void audit_each(ReferenceKind kind, uptr first, uptr limit, uptr (*function_of)(uptr holder)) {
  for (uptr holder = first; holder < limit; holder++) {
    Reference reference = {.kind = kind, .holder = holder, .target = function_of(holder)};
    if (reference.target && audited_library_at(reference.target)) reference_add(&reference);
  }
}

/* The exit handlers that are left are those that glibc did not run with the library's destructors. */
void platform_audit_callbacks(void) {
  audit_threads();
  audit_each(KEY_DESTRUCTOR, 0, KEY_CAPACITY, key_destructor);
  audit_each(SIGNAL_HANDLER, 1, SIGNAL_LIMIT, signal_handler);
  audit_each(EXIT_HANDLER, 0, exit_handler_limit(), pending_exit_handler);
  audit_owned_callbacks();
}

bool platform_still_holds(const Reference *reference, ReferenceKind kind) {
  switch (kind) {
  case KEY_DESTRUCTOR: return key_destructor(reference->holder) == reference->target;
  case SIGNAL_HANDLER: return signal_handler(reference->holder) == reference->target;
  case THREAD: return thread_is_alive(reference->holder);
  default: return true; /* a handler of exit or fork cannot be taken back */
  }
}
