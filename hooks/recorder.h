/*
 * What the parts of the recorder share, and what each platform supplies.
 *
 * The recorder links against nothing, and includes no system header. Probes run under the loader's lock and inside
 * signal handlers, so nothing here allocates, waits without a limit or runs Python code.
 */
#ifndef LIBTRACE_RECORDER_H
#define LIBTRACE_RECORDER_H

#include "arch/ordering.h"
#include "settings.h"

/* Puts a small variable that every child touches beside the others: each further page would cost it a fault. */
#ifdef __linux__
#define TOUCHED_BY_EVERY_CHILD __attribute__((section(".data")))
#else
#define TOUCHED_BY_EVERY_CHILD
#endif

/* text.c */
uptr text_length(const char *text);
bool text_equals(const char *left, const char *right);
bool text_starts_with(const char *text, const char *prefix);
const char *text_find(const char *text, const char *wanted); /* or NULL */
const char *text_basename(const char *path);
char *text_append(char *end, const char *text);
char *text_append_number(char *end, u64 number);
char *text_append_character(char *end, u32 code_point); /* in UTF-8 */
void bytes_copy(void *to, const void *from, uptr size);

/* memory.c */
uptr read_pointer(uptr address); /* 0 if unreadable */
void atomic_raise(volatile uptr *cell, uptr value);

/* turns.c */
typedef volatile uptr Turn; /* the thread whose turn it is, or 0 */
bool turn_take(Turn *turn);
void turn_end(Turn *turn);

/* backlog.c: how far into the reserve, behind the size limit of the trace, a record may go. */
typedef enum { ROUTINE_RECORD, NOTABLE_RECORD, FATAL_RECORD } Urgency;
u64 size_allowed(Urgency urgency, u64 system_limit); /* the latter is on the size of any file, or UNKNOWN */

/* fault_sites.c */
extern int survivable_faults_recorded;
bool is_worth_recording(uptr pc);

/* record.c: one JSON line, built in a pooled buffer and appended with one write. `key` is NULL inside an array. */
#define RECORD_SCRATCH_SIZE 8192
#define UNKNOWN (~(u64)0)
typedef struct {
  char *text;
  uptr length;
  u8 *scratch; /* working memory for the record's builder: a signal stack may be tiny */
  u64 time;
  int buffer;
  bool needs_comma;
  /* The rest is for the backlog. */
  bool is_last; /* of its process */
  Urgency urgency;
  const char *type;
  u64 process; /* 0 in a child that borrows its parent's memory */
  uptr first_address, second_address;
  u64 file; /* of a library that is mapped or unmapped; 0 if unknown */
} Record;

bool is_of_early_program(const Record *record); /* backlog.c: the command, or one that began before the size limit */

bool records_start(void);
void records_stop(void);
bool records_active(void);
void records_lose_other_threads(void);
bool record_begin(Record *record, const char *type);
bool record_begin_at_once(Record *record, const char *type); /* ahead of the exit handlers that wait to be recorded */
void record_about(Record *record, uptr first, uptr second);  /* a range; or an address, and what else tells it apart */
void record_end_line(Record *record);
void record_end(Record *record);
void record_drop(Record *record);
void record_bare(const char *type);
void record_phase(const char *name);
bool record_has_room(const Record *record);
void record_number(Record *record, const char *key, u64 number);
void record_if_known(Record *record, const char *key, u64 number); /* leaves out UNKNOWN */
void record_signed(Record *record, const char *key, i64 number);
void record_flag(Record *record, const char *key, bool set);
void record_text(Record *record, const char *key, const char *text);
void record_hex(Record *record, const char *key, const u8 *bytes, uptr size);
uptr record_fields_begin(Record *record); /* returns where in its text they start, for a copy */
void record_fields(Record *record, const char *copy, uptr length);
void record_open(Record *record, const char *key, char bracket);
void record_close(Record *record, char bracket);
void record_character(Record *record, u32 code_point);

/* python/interpreter.c */
void python_reset(void);
void python_find(void);
uptr python_address(void);
void python_forget(uptr start, uptr end);
void python_note_finalize_call(void);
void python_record_phase(void);
uptr python_thread_among(const uptr *values, int count);

/* python/ending.c, python/thread_names.c */
bool python_lacks_gil(void); /* false where that is unknown */
void record_main_python_stack(Record *record);
void record_main_python_stack_too(Record *record);
uptr python_type_of(uptr object);
void python_note_new_thread(uptr handle, bool is_pythons);
bool record_python_thread_name(Record *record, uptr handle);

/* python/frames.c */
uptr python_thread(void); /* the calling thread's state, or 0 */
void record_python_stack(Record *record);
void record_python_stack_of(Record *record, uptr thread);
void record_python_stack_past_packages(Record *record, uptr thread);
u64 python_stack_fingerprint(void);

/* The platform's part. */
u64 platform_now(void);
uptr platform_thread(void);
void *platform_reserve(uptr size);
bool platform_can_reserve_late(void); /* or else, memory might then land where an unloaded library was */
bool platform_read(uptr address, void *to, uptr size); /* false where the memory is not readable; never faults */
uptr platform_find_export(const char *name);
void platform_identify(Record *record); /* adds the process and the thread, and sets `process` */
bool platform_append(const char *text, uptr length, Urgency urgency); /* false if size_allowed forbids it */
void platform_report_loss(void);                                      /* tells the host, once for each process */
void platform_close_trace(void);
void platform_await_start(void);     /* returns once no other thread is starting the recorder */
bool platform_is_wanted(void);       /* false once the libtrace of an attach has gone */
void platform_mark_change(u64 time); /* a forked child inherits what was recorded up to the last mark */
bool platform_owns_memory(void);     /* false in a child that borrows its parent's */
bool platform_is_child_of_host(void);
void platform_yield(void);
uptr atomic_swap_if(volatile uptr *cell, uptr expected, uptr value); /* returns what it held; a full fence */

#endif
