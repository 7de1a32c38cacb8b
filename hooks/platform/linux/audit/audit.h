/* The audit: what still points into a library as it is unmapped. It runs under the loader's lock. */
#ifndef LIBTRACE_AUDIT_H
#define LIBTRACE_AUDIT_H

#include "../linux.h"

typedef enum { NO_REFERENCE, GLOBAL, KEY_DESTRUCTOR, SIGNAL_HANDLER, EXIT_HANDLER, FORK_HANDLER, THREAD } ReferenceKind;

typedef struct {
  volatile ReferenceKind kind;
  uptr holder; /* a variable's address, a key, a signal, a handler's id or a thread's */
  uptr target;
  uptr slot;        /* where in memory the target is kept, if that is known */
  bool is_accident; /* it pointed there before the library came */
  uptr routine;     /* a thread's start routine */
  bool blocks_faults;
} Reference;

/* audit.c */
#define AUDITED_CAPACITY 512
typedef struct {
  Library *libraries[AUDITED_CAPACITY];
  int count;
  uptr low, high;
  u8 *scratch;
} Audited;
#define AUDIT_SCRATCH_SIZE 65536
extern Audited audited;
const Library *audited_library_at(uptr address);

/* references.c */
void references_start(void);
void reference_add(const Reference *reference);
void references_clear(ReferenceKind kind, uptr holder);
bool references_overflowed(void);
const char *reference_kind_name(ReferenceKind kind);

/* globals.c, callbacks.c, owned_callbacks.c, threads.c */
#define KEY_CAPACITY 1024 /* glibc's own limit */
void callbacks_start(void);
void owned_callbacks_start(void);
void keys_read_from_libc(uptr table);
void threads_note_own_routine(uptr routine);
void record_callback(const Call *call, ReferenceKind kind, uptr holder, uptr function);
void audit_owned_callbacks(void);
void audit_globals(bool are_accidents);
void audit_callbacks(void);
uptr key_destructor(uptr key);
void threads_start(void);
void audit_threads(void);
bool thread_is_alive(uptr thread);

#endif
