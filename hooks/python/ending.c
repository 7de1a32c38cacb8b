/* What Python knows as it starts to finalize. The thread has the GIL, so sys can be asked; no Python code runs. */
#include "python.h"

#define TRACEBACK_FRAMES 48
#define TRACEBACK_WALKED 10000

bool python_holds_gil(void) {
  uptr current = platform_find_export("PyThreadState_GetUnchecked");
  if (!current) current = platform_find_export("_PyThreadState_UncheckedGet"); /* before 3.13 */
  uptr own = python_thread();
  return current && own && ((uptr (*)(void))current)() == own;
}

uptr python_sys_attribute(const char *name) {
  uptr look_up = platform_find_export("PySys_GetObject");
  return look_up ? ((uptr (*)(const char *))look_up)(name) : 0;
}

uptr python_type_of(uptr object) { return read_pointer(object + python.header_size - 8); }

/* A traceback has the next one, its frame and its offset. From 3.11, the frame object only points to the frame. */
static void record_traceback_entry(Record *record, uptr entry) {
  uptr frame = read_pointer(entry + python.header_size + 8);
  if (python.layout->code_bytecode >= 0) frame = read_pointer(frame + python.header_size + 8);
  uptr code = read_pointer(frame + python.layout->frame_code) & ~(uptr)3;
  record_python_place(record, code, (int)read_pointer(entry + python.header_size + 16));
}

/* Its innermost frames, and always the outermost, which shows whether anything had caught the exception. */
static void record_traceback(Record *record, uptr outermost) {
  uptr entries[TRACEBACK_FRAMES];
  int count = 0;
  for (uptr entry = outermost; entry && count < TRACEBACK_WALKED; entry = read_pointer(entry + python.header_size))
    entries[count++ % TRACEBACK_FRAMES] = entry;
  record_open(record, "python", '[');
  for (int at = count - 1; at > 0 && at > count - TRACEBACK_FRAMES && record_has_room(record); at--)
    record_traceback_entry(record, entries[at % TRACEBACK_FRAMES]);
  record_traceback_entry(record, outermost);
  record_close(record, ']');
}

/* Python keeps the last exception that it has printed. Its message may hold the program's data, and is left out. */
static void record_last_exception(void) {
  Record record;
  uptr exception = python_sys_attribute("last_value"), traceback = python_sys_attribute("last_traceback");
  const char *name = exception ? type_name(python_type_of(exception)) : NULL;
  if (!name || !record_begin(&record, "python-exception")) return;
  record_text(&record, "name", name);
  if (traceback && python_type_of(traceback) == platform_find_export("PyTraceBack_Type"))
    record_traceback(&record, traceback);
  record_end(&record);
}

void python_record_ending(void) {
  if (!records_active() || !python_started() || python.is_finalizing() || !python_holds_gil()) return;
  record_last_exception();
  python_record_daemons();
}

/* Adds "main_thread": {"python": ...} unless this is that thread. The list has the oldest thread last. */
void record_main_python_stack_too(Record *record) {
  enum { THREADS_SEARCHED = 100000, NEXT_OFFSET = 8 };
  if (!python_started() || python.is_finalizing() || !python.first_thread) return;
  uptr interpreter = python.main_interpreter(), thread = interpreter ? python.first_thread(interpreter) : 0, next;
  for (int left = THREADS_SEARCHED; thread && left && (next = read_pointer(thread + NEXT_OFFSET)); left--)
    thread = next;
  if (thread == python_thread()) return;
  record_open(record, "main_thread", '{');
  record_python_stack_past_packages(record, thread);
  record_close(record, '}');
}

/* The same, only for a thread that runs no Python itself. */
void record_main_python_stack(Record *record) {
  if (python_started() && !python.is_finalizing() && !innermost_frame(python_thread()))
    record_main_python_stack_too(record);
}

bool python_lacks_gil(void) { return python_started() && !python.is_finalizing() && !python_holds_gil(); }
