/* The table of exit handlers that have yet to run. A handler's id is its place in it. */
#include "exit_handlers.h"
#include "stacks.h"

/* For each library and line of Python. Most libraries have no more, and so every step of theirs is written at once. */
#define HANDLERS_RECORDED_SINGLY 4

static struct {
  ExitHandler *slots;
  uptr capacity;
  volatile uptr first_free, limit;
  u64 last_context;
} exit_handlers;

/* A later start must give the same slots: handlers are still registered through them. */
void exit_handlers_start(ExitHandler *slots, uptr capacity) {
  exit_handlers.slots = slots;
  exit_handlers.capacity = capacity;
  exit_handlers.last_context = 0;
}

static ExitHandler *take_handler_slot(uptr function, uptr argument, const char *kind) {
  for (uptr index = exit_handlers.first_free; index < exit_handlers.capacity; index++) {
    if (atomic_swap_if(&exit_handlers.slots[index].function, 0, function) != 0) continue;
    exit_handlers.slots[index].argument = argument;
    exit_handlers.slots[index].kind = kind;
    exit_handlers.slots[index].row = 0;
    exit_handlers.first_free = index + 1;
    atomic_raise(&exit_handlers.limit, index + 1);
    return &exit_handlers.slots[index];
  }
  return NULL;
}

uptr exit_handler_limit(void) { return exit_handlers.limit; }

uptr pending_exit_handler(uptr id) { return exit_handlers.slots[id].function; }

/* Returns the id that its thunk is to give, or -1. */
i64 exit_handler_adopt(uptr function, uptr argument, const char *kind) {
  ExitHandler *handler = take_handler_slot(function, argument, kind);
  return handler ? handler - exit_handlers.slots : -1;
}

/* At an attach. */
void exit_handlers_record_pending(void) {
  for (uptr id = 0; id < exit_handlers.limit; id++)
    if (exit_handlers.slots[id].function) handler_rows_register(&exit_handlers.slots[id], id, 0);
  handler_rows_write();
}

/*
 * One import can register thousands, all from the same line. The innermost frame is alike for any two imports, so a
 * new library, or another that starts to register, also counts as a change.
 * Returns how many the registrant has registered since the last change.
 */
static u32 count_in_context(Library *registrant) {
  u64 context = (python_stack_fingerprint() * 31 + libraries.insertions) * 31 + platform_thread();
  bool is_same = context == exit_handlers.last_context && registrant && registrant->handler_context == context;
  exit_handlers.last_context = context;
  if (!registrant) return 0;
  registrant->handler_context = context;
  return registrant->handlers_in_context = is_same ? registrant->handlers_in_context + 1 : 0;
}

/* Returns NULL if the handler is to be registered as it is. */
ExitHandler *exit_handler_register(uptr function, uptr argument, const char *kind, uptr caller) {
  Record record;
  ExitHandler *handler = function && records_active() ? take_handler_slot(function, argument, kind) : NULL;
  if (!handler) return NULL;
  uptr id = handler - exit_handlers.slots;
  u32 earlier = count_in_context(library_at(caller));
  if (earlier >= HANDLERS_RECORDED_SINGLY && handler_rows_register(handler, id, caller)) return handler;
  if (!record_begin(&record, "handler")) return handler;
  record_about(&record, function, caller);
  record_number(&record, "id", id);
  record_text(&record, "kind", kind);
  record_number(&record, "function", function);
  record_caller(&record, caller);
  if (earlier) record_flag(&record, "same_python", true);
  else record_python_stack(&record);
  record_end(&record);
  platform_mark_change(record.time);
  return handler;
}

void exit_handler_drop(ExitHandler *handler) {
  uptr index = handler - exit_handlers.slots;
  release_fence();
  handler->function = 0;
  if (index < exit_handlers.first_free) exit_handlers.first_free = index;
}

/* Frees the slot. `caller` is on the stack for as long as the handler runs. */
void exit_handler_begin(ExitHandler *handler, uptr caller, bool is_nested) {
  Record record;
  uptr id = handler - exit_handlers.slots;
  bool is_in_row = !is_nested && records_active() && handler_rows_run(handler, id, caller);
  if (!is_in_row && record_begin(&record, "handler-run")) {
    record_number(&record, "id", id);
    record_number(&record, "function", handler->function);
    record_number(&record, "caller", caller);
    record_flag(&record, "nested", is_nested);
    record_end(&record);
    platform_mark_change(record.time);
  }
  exit_handler_drop(handler);
}
