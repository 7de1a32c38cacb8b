/* Finds the interpreter, and follows it through its shutdown. */
#include "../audit/audit.h"
#include "python.h"

#define TYPE_FLAGS_AFTER_HEADER 152
#define TYPE_IS_READY (1 << 12)

Python python;

static const char PHASE_RUNNING[] = "running";
static const char PHASE_ATEXIT[] = "python-atexit";
static const char PHASE_FINALIZING[] = "python-finalizing";
static const char PHASE_FINALIZED[] = "python-finalized";

/* Py_Version came with 3.11. Older versions are told by an export that each introduced. 0 is unknown. */
static int python_minor_version(void) {
  uptr version = platform_find_export("Py_Version");
  if (version) return *(u32 *)version >> 24 == 3 ? (*(u32 *)version >> 16) & 0xff : 0;
  if (platform_find_export("PyGC_Enable")) return 10;
  if (platform_find_export("PyFrame_GetBack")) return 9;
  return platform_find_export("PyConfig_InitPythonConfig") ? 8 : 0;
}

static void record_interpreter(int minor, bool readable) {
  Record record;
  char version[16];
  if (!record_begin(&record, "python")) return;
  text_append_number(text_append(version, "3."), minor);
  record_text(&record, "version", minor ? version : NULL);
  uptr release = platform_find_export("Py_Version");
  if (release) record_number(&record, "micro", (*(u32 *)release >> 8) & 0xff);
  record_flag(&record, "readable", readable);
  record_end(&record);
  platform_mark_change(record.time);
}

void python_reset(void) { python = (Python){0}; }

/* Any address in the interpreter, or 0. */
uptr python_address(void) { return python.code_type; }

/* Called after every load, since a program may load libpython at any time. */
void python_find(void) {
  if (python.code_type || !(python.code_type = platform_find_export("PyCode_Type"))) return;
  int minor = python_minor_version();
  bool free_threaded = platform_find_export("_Py_MergeZeroLocalRefcount") != 0;
  uptr is_finalizing = platform_find_export(minor >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing");
  python.header_size = free_threaded ? 32 : 16;
  python.is_finalizing = (int (*)(void))is_finalizing;
  python.phase = PHASE_RUNNING;
  /* A build with Py_TRACE_REFS has a longer object header before 3.13. */
  bool usual_header = minor >= 13 || !platform_find_export("_Py_ForgetReference");
  bool is_readable = python_find_thread_functions() && usual_header && python.is_finalizing;
  release_fence(); /* a thread that sees the layout calls those functions */
  if (is_readable) python.layout = python_layout(minor, free_threaded);
  record_interpreter(minor, python.layout != NULL);
}

void python_forget(uptr start, uptr end) {
  if ((uptr)python.this_thread < start || (uptr)python.this_thread >= end) return;
  python.layout = NULL;
  python.code_type = 0;
  python.started = python.imports_watched = false;
}

void python_record_unreadable(void) {
  if (python.misread) return;
  python.misread = true;
  record_interpreter(python.layout->minor, false);
}

/* A libpython that was just mapped is not relocated, so none of it may be called until it has readied its types. */
bool python_started(void) {
  u64 flags;
  if (!python.layout) return false;
  acquire_fence();
  if (!python.started && platform_read(python.code_type + python.header_size + TYPE_FLAGS_AFTER_HEADER, &flags, 8))
    python.started = (flags & TYPE_IS_READY) != 0;
  return python.started;
}

void python_note_finalize_call(void) {
  python_record_ending();
  deep_audit_at_end();
  if (python.phase == PHASE_RUNNING) python.finalize_called = true;
  python_record_phase();
}

/* An optimized build inlines the steps of its shutdown, so the probes ask for its state instead of hooking them. */
void python_record_phase(void) {
  if (!records_active() || !python_started()) return;
  const char *phase = python.finalize_called ? PHASE_ATEXIT : PHASE_RUNNING;
  if (python.is_finalizing()) {
    phase = python.main_interpreter() ? PHASE_FINALIZING : PHASE_FINALIZED;
    python.finalize_called = false;
  }
  if (phase == python.phase) return;
  python.phase = phase;
  record_phase(phase);
}
