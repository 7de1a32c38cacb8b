#ifndef LIBTRACE_GATE_H
#define LIBTRACE_GATE_H

#include "../host.h"

#define WEAK __attribute__((weak, visibility("default")))
#define EXPORTED __attribute__((visibility("default")))

/* restore.c: undoes what an injection does to a process, all but the probes. */
bool has_one_thread(void);
void remember_process(void);
void restore_process(int host_pid, const LinkMap *last_before_frida);
extern void return_from_signal(void) __attribute__((visibility("hidden")));

/* shield.c */
u64 await_injection(int socket, const Ticket *ticket, Message *message); /* returns the recorder's start, or 0 */
void mute_output(int socket, int saved[2]);
void unmute_output(const int saved[2]);

#endif
