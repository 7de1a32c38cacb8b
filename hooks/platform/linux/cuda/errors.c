/* Records the driver's errors: a few of each code with their stacks, and the rest as a count. */
#include "cuda.h"

#define CODES_COUNTED 1024
#define STACKS_FOR_A_CODE 8
#define STACKS_FOR_OUT_OF_MEMORY 1000 /* allocators recover from it many times, and the last is the one that counts */
#define SINGLE_ECHOES 1000
#define UNWRITTEN_SHARE 100 /* past those, so small a part of the count waits for the next record */
enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_CODE_FOR_DEVICE = 209, UNCORRECTABLE_ECC = 214, INVALID_HANDLE = 400 };

typedef struct {
  volatile uptr stacks, echoes, echoes_written;
} Counts;
static Counts errors[CODES_COUNTED];
static volatile uptr has_unwritten_echoes TOUCHED_BY_EVERY_CHILD;
static const Entry *unanswered_entry;
volatile uptr unanswered_thread;

/* A kernel has failed, and every later call in its context gives the same. knowledge/cuda.py has these too. */
bool is_sticky(int code) {
  return code == UNCORRECTABLE_ECC || code == 700 || code == 702 || code == 710 || (code >= 714 && code <= 719);
}

void record_driver(void) {
  Record record;
  int version = 0;
  static bool is_recorded;
  if (is_recorded || !driver.version || driver.version(&version) != 0 || !record_begin(&record, "cuda-driver")) return;
  is_recorded = true;
  record_number(&record, "version", version);
  record_end(&record);
}

static bool read_capability(int device, int *major, int *minor) {
  enum { MAJOR = 75, MINOR = 76 };
  return driver.attribute && driver.attribute(major, MAJOR, device) == 0 && driver.attribute(minor, MINOR, device) == 0;
}

/* The runtime looks up a kernel before it has a context. The GPU is then known only if all are alike. */
static bool find_capability(int *major, int *minor) {
  int device, count, other_major, other_minor;
  if (driver.device && driver.device(&device) == 0) return read_capability(device, major, minor);
  if (!driver.count || driver.count(&count) != 0 || !read_capability(0, major, minor)) return false;
  for (device = 1; device < count; device++)
    if (!read_capability(device, &other_major, &other_minor) || other_major != *major || other_minor != *minor)
      return false;
  return true;
}

static void record_device(Record *record) {
  int major, minor;
  if (!find_capability(&major, &minor)) return;
  record_open(record, "device", '[');
  record_number(record, NULL, major);
  record_number(record, NULL, minor);
  record_close(record, ']');
}

static void record_subject(Record *record, Role role, const uptr *arguments) {
  const Handle *subject = NULL; /* the kernel or the module that the call was about */
  if (role == LAUNCH) subject = handle_find(arguments[0]);
  if (role == LAUNCH_WITH_CONFIG || role == FIND_BY_NAME || role == DERIVE) subject = handle_find(arguments[1]);
  record_text(record, "kernel", role == FIND_BY_NAME ? (const char *)arguments[2] : subject ? subject->name : NULL);
  if (role == LOAD || subject) record_number(record, "image", subject ? subject->image : arguments[1]);
}

static void record_unwritten_echoes(int code) {
  Record record;
  Counts *counts = &errors[(u32)code % CODES_COUNTED];
  uptr written, echoes;
  do written = counts->echoes_written, echoes = counts->echoes;
  while (echoes > written && atomic_swap_if(&counts->echoes_written, written, echoes) != written);
  if (echoes <= written || !record_begin(&record, "cuda-echo")) return;
  record_number(&record, "code", (u32)code);
  if (echoes - written > 1) record_number(&record, "count", echoes - written);
  record_end(&record);
}

static void count_echo(int code, Counts *counts) {
  /* Libraries provoke these two to learn something, and may do so at every step. */
  if (counts->echoes >= SINGLE_ECHOES && (code == INVALID_VALUE || code == INVALID_HANDLE)) return;
  uptr echoes = __sync_add_and_fetch(&counts->echoes, 1);
  if (echoes <= SINGLE_ECHOES || echoes - counts->echoes_written >= echoes / UNWRITTEN_SHARE)
    record_unwritten_echoes(code);
  else has_unwritten_echoes = true;
}

void cuda_record_counts(void) {
  if (!has_unwritten_echoes || !is_own_process()) return;
  for (int code = 0; code < CODES_COUNTED; code++) record_unwritten_echoes(code);
}

void cuda_after_fork(void) {
  for (int code = 0; has_unwritten_echoes && code < CODES_COUNTED; code++)
    errors[code].echoes_written = errors[code].echoes;
}

/* `arguments` is NULL for a call that is only checked. */
void record_error(Entry *entry, int code, const uptr *arguments, const uptr *here) {
  static volatile uptr has_listed_launches;
  Record record;
  Counts *counts = &errors[(u32)code % CODES_COUNTED];
  uptr most_stacks = code == OUT_OF_MEMORY ? STACKS_FOR_OUT_OF_MEMORY : STACKS_FOR_A_CODE;
  bool is_echo = entry->last_error == code || counts->stacks >= most_stacks;
  entry->last_error = code;
  if (is_echo) return count_echo(code, counts);
  counts->stacks++;
  python_record_phase();
  if (!record_begin(&record, settings.probes_cuda ? "cuda-error" : "cuda-failure")) return;
  record_number(&record, "code", (u32)code);
  record_text(&record, "call", entry->name);
  if (arguments) record_subject(&record, entry->role, arguments);
  if (code == NO_CODE_FOR_DEVICE && settings.probes_cuda) record_device(&record);
  record_flag(&record, "blocking", launches_are_blocking());
  record_python_stack(&record);
  record_callers_from(&record, here);
  if (settings.probes_cuda) record_launched_kernels(&record);
  unanswered_entry = entry, unanswered_thread = thread_pointer();
  record_end(&record);
  if (settings.probes_cuda && is_sticky(code) && !atomic_swap_if(&has_listed_launches, false, true))
    record_pending_launches();
}

/* The same call has worked after all, or the thread has gone on to launch a kernel. */
void note_recovery(Entry *entry) {
  if (entry->last_error) entry->last_error = 0;
  if (unanswered_thread != thread_pointer() || (entry != unanswered_entry && !is_launch(entry->role))) return;
  unanswered_thread = 0;
  record_bare("cuda-recovery");
}
