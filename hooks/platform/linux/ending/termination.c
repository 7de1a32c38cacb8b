/* Records where a process is when SIGTERM ends it, and then lets it die of that signal. */
#include "ending.h"

#define DEADLINE_NANOSECONDS 250000000
#define DEATH_PATIENCE_MILLISECONDS 1000
#define STACK_NEEDED 4096

enum { SI_USER = 0, SI_QUEUE = -1, SI_TIMER = -2, SI_TKILL = -6 };

static volatile uptr recording_thread TOUCHED_BY_EVERY_CHILD;

/* `registers` is NULL for a thread that is about to send the signal itself. */
static void record_termination(int sender, const uptr *registers) {
  Record record;
  loader_record_unfinished_maps();
  if (!record_begin(&record, "terminated")) return;
  /* Past the size limit, the workers that a healthy pool ends must not use up the reserve. */
  bool is_dismissed = sender && sender == SYSCALL(SYS_GETPPID) && !is_of_early_program(&record);
  record.urgency = is_dismissed ? ROUTINE_RECORD : NOTABLE_RECORD;
  record.is_last = true;
  if (sender) record_number(&record, "sender", sender);
  if (registers) describe_thread_stacks(&record, registers, 0);
  /* The thread may be between two Python frames, which must not count as a misreading. */
  record_python_stack_past_packages(&record, python_thread());
  record_main_python_stack_too(&record);
  record_end(&record);
}

static void set_default_action(void) {
  KernelAction default_action = {SIG_DFL, 0, 0, 0};
  SYSCALL(SYS_RT_SIGACTION, SIGTERM, &default_action, NULL, 8);
}

static void unblock(void) {
  u64 set = SIGTERM_BIT;
  SYSCALL(SYS_RT_SIGPROCMASK, SIG_UNBLOCK, &set, NULL, sizeof set);
}

/* Not by a return from the handler: after sigsuspend or ppoll, that would block the signal again. */
static void die(void) {
  set_default_action();
  unblock();
  SYSCALL(SYS_TGKILL, platform_process(), platform_thread(), SIGTERM);
}

/* A record may have to wait for its turn at the trace. The death must not. */
static void set_deadline(void) {
  enum { SIGEV_SIGNAL = 0 };
  struct {
    uptr value;
    int signal, how, unused[12];
  } notice = {0, SIGTERM, SIGEV_SIGNAL, {0}};
  u64 times[4] = {0, 0, 0, DEADLINE_NANOSECONDS};
  int timer;
  if (SYSCALL(SYS_TIMER_CREATE, CLOCK_MONOTONIC, &notice, &timer) == 0) SYSCALL(SYS_TIMER_SETTIME, timer, 0, times);
  unblock();
}

static bool begin_termination(void) {
  if (atomic_swap_if(&recording_thread, 0, platform_thread())) return false;
  set_deadline();
  return true;
}

/* Untraced, the process would be gone already: another thread must not exit, fork or set a handler meanwhile. */
void termination_await(void) {
  for (int waited = 0; recording_thread && is_own_process() && waited < DEATH_PATIENCE_MILLISECONDS; waited++)
    sleep_microseconds(1000);
}

static int sender_of(const SignalInfo *info) {
  return info->code == SI_USER || info->code == SI_QUEUE || info->code == SI_TKILL ? info->source.process.pid : 0;
}

/* Not inlined, so that the check for room comes before this frame. */
__attribute__((noinline)) static void record_and_die(const SignalInfo *info, const SignalContext *context) {
  uptr registers[REGISTER_COUNT];
  if (begin_termination()) {
    registers_at_signal(registers, context);
    record_termination(sender_of(info), registers);
  } else if (info->code != SI_TIMER) { /* a second one, as `timeout` sends, must not cost the record */
    if (recording_thread == platform_thread()) return;
    termination_await();
  }
  die();
}

/* A child of vfork must leave its parent's memory alone, and the program's own stack for signals may be small. */
void on_termination(int signal, const SignalInfo *info, const SignalContext *context) {
  (void)signal;
  if (is_own_process() && signal_stack_has_room(STACK_NEEDED)) record_and_die(info, context);
  else die();
}

/* The main thread would take the signal, and the one that sent it would run on past its own death. */
void termination_note_kill(int target) {
  bool is_for_self = target == own_pid || target == 0 || (target < -1 && target == -SYSCALL(SYS_GETPGID, 0));
  if (!is_for_self || !is_own_process() || platform_thread() == (uptr)own_pid || !termination_is_caught_here()) return;
  if (begin_termination()) record_termination(own_pid, NULL);
  else termination_await();
  set_default_action();
}

void termination_after_fork(void) {
  recording_thread = 0;
  termination_catch();
}
