/*
 * Exit handlers. The C runtime keeps the program's in a table of its own. Each DLL keeps its static destructors in one
 * of its variables, and has the runtime run that at DLL_PROCESS_DETACH. A handler's argument here is its table.
 */
#include "win.h"

#define HANDLER_CAPACITY 65536
#define THUNK_SIZE 16
#define THUNKS_SIZE ((HANDLER_CAPACITY + 1) * THUNK_SIZE) /* the last place holds their destination */

typedef struct {
  uptr first, last, end; /* encoded, as the entries are */
} OnexitTable;

static ExitHandler *handler_slots;
static uptr thunks;
static volatile uptr handlers_running;

static void record_handler_end(uptr caller) {
  Record record;
  if (!record_begin(&record, "handler-end")) return;
  record_number(&record, "caller", caller);
  record_end(&record);
}

static int run_exit_handler(u32 id) {
  int (*function)(void) = (void *)handler_slots[id].function;
  python_record_phase();
  bool is_nested = handlers_running++ > 0; /* as when a handler frees a DLL, which has handlers of its own */
  exit_handler_begin(&handler_slots[id], RETURN_ADDRESS, is_nested);
  int result = function();
  handlers_running--;
  if (is_nested) record_handler_end(RETURN_ADDRESS);
  return result;
}

/* A handler takes no argument, so each needs code of its own: mov ecx, id; jmp [destination]. */
static uptr write_thunks(void) {
  u8 *code = platform_reserve(THUNKS_SIZE), *destination = code + THUNKS_SIZE - THUNK_SIZE;
  uptr start = (uptr)code, size = THUNKS_SIZE;
  u32 protection;
  if (!code) return 0;
  *(uptr *)destination = (uptr)run_exit_handler;
  for (u32 id = 0; id < HANDLER_CAPACITY; id++, code += THUNK_SIZE) {
    code[0] = 0xb9;
    *(u32 *)(code + 1) = id;
    *(u16 *)(code + 5) = 0x25ff;
    *(u32 *)(code + 7) = destination - (code + 11);
  }
  return nt.NtProtectVirtualMemory(THIS_PROCESS, &start, &size, PAGE_EXECUTE_READ, &protection) < 0 ? 0 : start;
}

bool exit_tables_start(void) {
  if (!handler_slots) handler_slots = platform_reserve(HANDLER_CAPACITY * sizeof(ExitHandler));
  if (!thunks) thunks = write_thunks();
  if (handler_slots) exit_handlers_start(handler_slots, HANDLER_CAPACITY);
  return handler_slots && thunks;
}

static bool is_thunk(uptr function) { return function - thunks < THUNKS_SIZE; }

typedef int Register(uptr function_or_table, uptr function);

static int register_through_thunk(Register *original, uptr table, uptr function, const char *kind, uptr caller) {
  ExitHandler *handler = is_thunk(function) ? NULL : exit_handler_register(function, table, kind, caller);
  if (handler) function = thunks + THUNK_SIZE * (handler - handler_slots);
  int failure = table ? original(table, function) : original(function, 0);
  if (failure && handler) exit_handler_drop(handler);
  return failure;
}

PROBE(IN_C_RUNTIME, int, _register_onexit_function, (uptr table, uptr function)) {
  if (!table) return ORIGINAL(_register_onexit_function)(table, function);
  return register_through_thunk(ORIGINAL(_register_onexit_function), table, function, "onexit", RETURN_ADDRESS);
}

PROBE(IN_C_RUNTIME, int, _crt_atexit, (uptr function, uptr unused)) {
  (void)unused;
  return register_through_thunk(ORIGINAL(_crt_atexit), 0, function, "atexit", RETURN_ADDRESS);
}

PROBE(IN_PYTHON, int, Py_AtExit, (uptr function, uptr unused)) {
  (void)unused;
  return register_through_thunk(ORIGINAL(Py_AtExit), 0, function, "Py_AtExit", RETURN_ADDRESS);
}

static uptr rotate_right(uptr value, int bits) {
  return bits & 63 ? value >> (bits & 63) | value << (-bits & 63) : value;
}

static uptr decoded(uptr pointer, uptr cookie) { return rotate_right(pointer ^ cookie, cookie); }

/*
 * Gives a thunk to each handler from before the recorder. An empty table shows the cookie, as its pointers are null.
 * With a runtime that encodes them in another way, they decode to no code, and are left alone.
 */
static void adopt_earlier_handlers(const OnexitTable *table) {
  static int (*initialize)(OnexitTable *table);
  OnexitTable empty = {0, 0, 0};
  const Library *runtime = library_at(probe__register_onexit_function.target);
  if (!runtime || !(initialize = (void *)pe_export(runtime->start, "_initialize_onexit_table"))) return;
  initialize(&empty);
  uptr cookie = empty.first, first = decoded(table->first, cookie), last = decoded(table->last, cookie);
  if (last - first > HANDLER_CAPACITY * sizeof(uptr)) return;
  for (uptr entry = first; entry < last; entry += sizeof(uptr)) {
    uptr function = decoded(read_pointer(entry), cookie);
    i64 id =
        !is_thunk(function) && library_has_code_at(function) ? exit_handler_adopt(function, (uptr)table, "onexit") : -1;
    if (id >= 0) *(uptr *)entry = rotate_right(thunks + THUNK_SIZE * id, -cookie) ^ cookie;
  }
}

PROBE(IN_C_RUNTIME, int, _execute_onexit_table, (const OnexitTable *table)) {
  const Library *owner = records_active() ? library_at((uptr)table) : NULL;
  if (owner && owner->can_unload) adopt_earlier_handlers(table); /* another thread may be adding to the program's */
  return ORIGINAL(_execute_onexit_table)(table);
}

PROBE(IN_C_RUNTIME, void, exit, (int status)) {
  python_record_phase();
  record_phase("exit-handlers");
  ORIGINAL(exit)(status);
}

PROBE(IN_PYTHON, int, Py_FinalizeEx, (uptr runtime)) {
  python_note_finalize_call();
  int result = ORIGINAL(Py_FinalizeEx)(runtime);
  python_record_phase();
  return result;
}

/* Those in a table that goes with the library never run. */
void audit_exit_handlers(void) {
  for (uptr id = 0; id < exit_handler_limit(); id++) {
    Reference reference = {.kind = EXIT_HANDLER, .holder = id, .target = pending_exit_handler(id)};
    if (!reference.target) continue;
    if (audited_library_at(handler_slots[id].argument)) {
      exit_handler_drop(&handler_slots[id]);
      references_clear(EXIT_HANDLER, id);
    } else if (audited_library_at(reference.target)) reference_add(&reference);
  }
}
