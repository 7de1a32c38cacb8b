#ifndef LIBTRACE_GATE_H
#define LIBTRACE_GATE_H

#include "../host.h"

#define WEAK __attribute__((weak, visibility("default")))
#define EXPORTED __attribute__((visibility("default")))

/* restore.c: undoes what an injection does to a process, all but the probes. */
void remember_process(void);
void restore_process(int host_pid, const LinkMap *last_before_frida);

#endif
