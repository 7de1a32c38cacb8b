/* What the recorders of Linux and macOS share. */
#ifndef LIBTRACE_POSIX_H
#define LIBTRACE_POSIX_H

#include "../../runtimes/runtimes.h"

/* family.c */
extern int own_pid;
extern u64 own_outer_pid; /* as the host sees it, which is another in a PID namespace */
bool is_own_process(void);
void prepare_fork(void);
void record_fork(void);
void record_exec(const char *path, bool has_other_host);
void record_exec_failure(void);
void record_child_end(int child, bool was_killed, int status_or_signal);
void record_wait_status(int child, int status);

/* environment.c */
uptr count_variables(char *const *environment);
const char *variable_value(char *const *environment, const char *name);
void note_setenv(const char *name, const char *value, bool replaces);
void note_unsetenv(const char *name);
void note_putenv(const char *entry);

/* The platform's part. */
int platform_process(void);
u64 platform_introduce_child(void); /* in one that has its parent's `own_pid` still; returns its outer pid */
char **platform_environment(void);

#endif
