/* --cuda: the driver's calls, their errors, and the launches that may have caused those. */
#ifndef LIBTRACE_CUDA_H
#define LIBTRACE_CUDA_H

#include "../linux.h"

/* handles.c: what the driver's handles stand for. */
typedef struct {
  volatile uptr handle;
  const char *name; /* of a kernel */
  uptr image;       /* the device code that it, or a module, was loaded from */
} Handle;

bool handles_start(void);
const Handle *handle_find(uptr handle);
void handle_note(uptr handle, const char *name, uptr image);

/* launches.c */
typedef struct {
  uptr context; /* 0 if unknown */
  uptr stream;
} Queue;

#define EVERY_STREAM (~(uptr)0)
void launch_note(uptr kernel, Queue queue);
uptr launch_count(void);
void launches_settle(Queue queue, uptr count);
void record_launches(Record *record);

#endif
