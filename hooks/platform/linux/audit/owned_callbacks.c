/*
 * Handlers of fork and of quick_exit. glibc drops them with the library that registered them, so they dangle only when
 * their code is in another.
 */
#include "audit.h"

#define OWNED_CAPACITY 512

typedef struct {
  volatile uptr function; /* 0 in a free slot */
  uptr owner;
  ReferenceKind kind;
} OwnedCallback;

typedef struct {
  OwnedCallback slots[OWNED_CAPACITY];
} OwnedCallbacks;
static OwnedCallbacks owned_callbacks;

void owned_callbacks_start(void) { owned_callbacks = (OwnedCallbacks){0}; }

/* Above the ids of other exit handlers. */
static uptr owned_holder(int index) { return (1ull << 32) + index; }

static void note_owned_callback(const Call *call, ReferenceKind kind, uptr function, uptr owner) {
  const Library *library = records_active() ? library_at(function) : NULL;
  if (!library || !library->can_unload || library == library_at(owner)) return;
  for (int index = 0; index < OWNED_CAPACITY; index++) {
    OwnedCallback *slot = &owned_callbacks.slots[index];
    if (atomic_swap_if(&slot->function, 0, function) != 0) continue;
    slot->owner = owner;
    slot->kind = kind;
    record_callback(call, kind, owned_holder(index), function);
    return;
  }
}

void on_register_atfork(Call *call) {
  note_owned_callback(call, FORK_HANDLER, call_argument(call, 0), call_argument(call, 3));
  note_owned_callback(call, FORK_HANDLER, call_argument(call, 1), call_argument(call, 3));
  note_owned_callback(call, FORK_HANDLER, call_argument(call, 2), call_argument(call, 3));
}

void on_at_quick_exit(Call *call) {
  note_owned_callback(call, EXIT_HANDLER, call_argument(call, 0), call_argument(call, 1));
}

/* Not for the finalization at exit: a handler that dangled until then is no less a hazard. */
void owned_callbacks_drop(uptr owner) {
  for (int index = 0; index < OWNED_CAPACITY; index++) {
    OwnedCallback *slot = &owned_callbacks.slots[index];
    if (!slot->function || slot->owner != owner) continue;
    references_clear(slot->kind, owned_holder(index));
    release_fence();
    slot->function = 0;
  }
}

void audit_owned_callbacks(void) {
  for (int index = 0; index < OWNED_CAPACITY; index++) {
    const OwnedCallback *slot = &owned_callbacks.slots[index];
    Reference reference = {.kind = slot->kind, .holder = owned_holder(index), .target = slot->function};
    if (reference.target && audited_library_at(reference.target)) reference_add(&reference);
  }
}
