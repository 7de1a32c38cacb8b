/*
 * Records exit handlers as they are registered and as they run. Each is registered through an entry that records the
 * run and then jumps to it, since a handler that ends in a tail call leaves no frame to name it by.
 */
#include "linux.h"

typedef struct {
  volatile uptr function; /* 0 in a free slot */
  uptr argument;
  const char *kind;
} ExitHandler;

typedef struct {
  ExitHandler slots[HANDLER_CAPACITY]; /* among the globals, where a leak checker finds the arguments */
  volatile uptr first_free, limit;
  ExitHandler *python_handlers[PYTHON_HANDLER_CAPACITY];
  int python_handler_count;
  u64 last_python_stack;
  const Library *loader; /* its one handler runs the destructors of every library */
} ExitHandlers;
static ExitHandlers exit_handlers;
uptr cxa_handler_entry;
uptr on_exit_handler_entry;
uptr python_handler_entry;

void exit_handlers_start(void) {
  exit_handlers.loader = library_at(libraries.loader->notify);
  exit_handlers.last_python_stack = 0;
}

static ExitHandler *take_handler_slot(uptr function, uptr argument, const char *kind) {
  for (uptr index = exit_handlers.first_free; index < HANDLER_CAPACITY; index++) {
    if (atomic_swap_if(&exit_handlers.slots[index].function, 0, function) != 0) continue;
    exit_handlers.slots[index].argument = argument;
    exit_handlers.slots[index].kind = kind;
    exit_handlers.first_free = index + 1;
    atomic_raise(&exit_handlers.limit, index + 1);
    return &exit_handlers.slots[index];
  }
  return NULL;
}

uptr exit_handler_limit(void) { return exit_handlers.limit; }

uptr pending_exit_handler(uptr id) { return exit_handlers.slots[id].function; }

static void describe_handler(Record *record, const ExitHandler *handler) {
  record_number(record, "id", handler - exit_handlers.slots);
  record_text(record, "kind", handler->kind);
  record_number(record, "function", handler->function);
}

/* Returns the id that its thunk is to give, or -1. */
i64 exit_handler_adopt(uptr function, const char *kind) {
  ExitHandler *handler = take_handler_slot(function, 0, kind);
  return handler ? handler - exit_handlers.slots : -1;
}

/* At an attach. PyTorch has thousands, and the program is held meanwhile, so one write carries many. */
void exit_handlers_record_pending(void) {
  Record record;
  for (uptr id = 0; id < exit_handlers.limit && record_begin(&record, "handler");) {
    uptr heading = record.length;
    for (bool is_first = true; id < exit_handlers.limit && record_has_room(&record); id++) {
      if (!exit_handlers.slots[id].function) continue;
      if (!is_first) record_another(&record, heading);
      is_first = false;
      describe_handler(&record, &exit_handlers.slots[id]);
      record_flag(&record, "before_attach", true);
    }
    if (record.length == heading) record_drop(&record);
    else record_end(&record);
    platform_mark_change(record.time);
  }
}

/* Returns NULL if the handler is to be registered as it is. */
static ExitHandler *record_registration(const Call *call, const char *kind) {
  Record record;
  uptr function = call->registers[RDI];
  ExitHandler *handler = function && records_active() ? take_handler_slot(function, call->registers[RSI], kind) : NULL;
  if (!handler || !record_begin(&record, "handler")) return handler;
  describe_handler(&record, handler);
  record_caller(&record, call);
  /* One import can register thousands, all from the same line. */
  u64 stack = python_stack_fingerprint(),
      context = (stack * 31 + (uptr)library_at(call->return_address)) ^ SYSCALL(SYS_GETTID);
  if (stack && context == exit_handlers.last_python_stack) record_flag(&record, "same_python", true);
  else record_python_stack(&record);
  exit_handlers.last_python_stack = context;
  record_end(&record);
  platform_mark_change(record.time);
  return handler;
}

static void register_through(Call *call, const char *kind, uptr entry) {
  ExitHandler *handler = record_registration(call, kind);
  if (!handler) return;
  call->registers[RDI] = entry;
  call->registers[RSI] = (uptr)handler;
}

/* atexit() is a call of __cxa_atexit with no argument. */
void on_cxa_atexit(Call *call) {
  register_through(call, call->registers[RSI] ? "__cxa_atexit" : "atexit", cxa_handler_entry);
}

void on_on_exit(Call *call) { register_through(call, "on_exit", on_exit_handler_entry); }

/* These take no argument, but Python runs them last to first. */
void on_python_atexit(Call *call) {
  if (exit_handlers.python_handler_count == PYTHON_HANDLER_CAPACITY) return;
  ExitHandler *handler = record_registration(call, "Py_AtExit");
  if (!handler) return;
  exit_handlers.python_handlers[exit_handlers.python_handler_count++] = handler;
  call->registers[RDI] = python_handler_entry;
}

static void record_phase(const char *name) {
  Record record;
  if (!record_begin(&record, "phase")) return;
  record_text(&record, "name", name);
  record_end(&record);
  platform_mark_change(record.time);
}

/* Returns the handler's own argument. */
static uptr run_handler(Call *call, ExitHandler *handler) {
  Record record;
  uptr argument = handler->argument, index = handler - exit_handlers.slots;
  call->destination = handler->function;
  python_record_phase();
  if (call->destination >= exit_handlers.loader->start && call->destination < exit_handlers.loader->end) {
    loader_note_final_destructors();
    record_phase("library-destructors");
  }
  if (record_begin(&record, "handler-run")) {
    record_number(&record, "id", index);
    record_number(&record, "function", call->destination);
    record_number(&record, "caller", call->return_address);
    record_end(&record);
    platform_mark_change(record.time);
  }
  handler->function = 0;
  if (index < exit_handlers.first_free) exit_handlers.first_free = index;
  return argument;
}

void on_cxa_handler(Call *call) { call->registers[RDI] = run_handler(call, (ExitHandler *)call->registers[RDI]); }

void on_on_exit_handler(Call *call) { call->registers[RSI] = run_handler(call, (ExitHandler *)call->registers[RSI]); }

void on_adopted_handler(Call *call) { run_handler(call, &exit_handlers.slots[call->registers[R11]]); }

void on_python_handler(Call *call) {
  run_handler(call, exit_handlers.python_handlers[--exit_handlers.python_handler_count]);
}

void on_python_finalize(Call *call) {
  (void)call;
  python_note_finalize_call();
}

void on_exit_call(Call *call) {
  (void)call;
  python_record_phase();
  record_phase("exit-handlers");
}
