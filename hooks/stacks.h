/* Native stacks. The registers are those of x86-64; on arm64, four of them stand for their like. */
#ifndef LIBTRACE_STACKS_H
#define LIBTRACE_STACKS_H

#include "recorder.h"

/* In DWARF's order. */
enum { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15, RIP, REGISTER_COUNT };

typedef struct {
  uptr registers[REGISTER_COUNT];
  bool was_interrupted; /* RIP is where the code was stopped, not a return address */
  bool reached_end;     /* the tables say that there is no caller */
  void *unwinder;
} StackWalk;

/* stacks.c */
#define CALLERS_RECORDED 32
int register_by_encoding(int encoding);
uptr record_walk(Record *record, StackWalk *walk, int limit);
void record_caller(Record *record, uptr caller);
void record_fault_stack(Record *record, const uptr registers[REGISTER_COUNT]);

/* The platform's part. */
void walk_begin(StackWalk *walk, u8 *scratch, bool was_interrupted, bool after_fault);
bool walk_step(StackWalk *walk);

#endif
