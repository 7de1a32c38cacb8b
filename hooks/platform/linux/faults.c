/*
 * Records crashes. The kernel enters `signal_entry` for every crash signal that is not ignored; the probe there records
 * the fault and goes on to the program's handler or to the default action. sigaction() shows the program its own view.
 */
#include "linux.h"

#define SIG_DFL 0
#define SIG_IGN 1
#define FATAL_PATIENCE_MILLISECONDS 1000

typedef struct {
  uptr handler;
  u64 mask[16];
  u32 flags;
  uptr restorer;
} Action;

typedef struct {
  Action wanted[SIGSYS + 1];
  const uptr *abort_message;
  bool is_started;
  volatile int crashing_thread;
} Faults;
static Faults faults;
uptr signal_entry;
uptr libc_sigaction;

static int set_action(int signal, const Action *action, Action *previous) {
  return ((int (*)(int, const Action *, Action *))libc_sigaction)(signal, action, previous);
}

static const char *crash_signal_name(int signal) {
  switch (signal) {
  case SIGILL: return "SIGILL";
  case SIGTRAP: return "SIGTRAP";
  case SIGABRT: return "SIGABRT";
  case SIGBUS: return "SIGBUS";
  case SIGFPE: return "SIGFPE";
  case SIGSEGV: return "SIGSEGV";
  case SIGSYS: return "SIGSYS";
  default: return NULL;
  }
}

/* What the kernel gets in place of the program's action. */
static Action with_entry(const Action *wanted) {
  Action action = *wanted;
  action.handler = signal_entry;
  action.flags |= SA_SIGINFO;
  if (wanted->handler == SIG_DFL) {
    action.flags = SA_SIGINFO | SA_ONSTACK;
    action.mask[0] = ~0ull; /* no other handler may run while the process dies */
  }
  return action;
}

static int install_entry(int signal, const Action *wanted) {
  Action action = with_entry(wanted);
  return set_action(signal, &action, NULL);
}

void on_sigaction(Call *call) {
  int signal = call->registers[RDI];
  const Action *requested = (const Action *)call->registers[RSI];
  Action previous, *answer = (Action *)call->registers[RDX];
  if (records_active() && is_own_process()) python_record_phase(); /* Python resets SIGINT as it starts to finalize */
  if (requested && records_active() && is_own_process()) note_signal_handler(call, signal, requested->handler);
  if (!faults.is_started || !crash_signal_name(signal) || set_action(signal, NULL, &previous) != 0) return;
  if (previous.handler == signal_entry) previous = faults.wanted[signal];
  int result = 0;
  if (requested && requested->handler != SIG_IGN && is_own_process()) {
    faults.wanted[signal] = *requested;
    result = install_entry(signal, requested);
  } else if (requested) {
    result = set_action(signal, requested, NULL);
  }
  if (answer) *answer = previous;
  call_return(call, result);
}

uptr signal_handler(uptr signal) {
  KernelAction action = {SIG_DFL, 0, 0, 0};
  SYSCALL(SYS_RT_SIGACTION, signal, NULL, &action, 8);
  return action.handler == signal_entry && crash_signal_name(signal) ? faults.wanted[signal].handler : action.handler;
}

static void record_memory_access(Record *record, const SignalInfo *info, const SignalContext *context) {
  enum { SEGV_MAPERR = 1, SI_KERNEL = 128, WRITE_FAULT = 2, FETCH_FAULT = 16 };
  u8 byte;
  if (info->code == SI_KERNEL)
    return; /* as for a wild pointer or a misaligned vector: the processor gives no address */
  bool is_fetch = (context->error & FETCH_FAULT) || info->source.address == context->rip;
  record_number(record, "address", info->source.address);
  record_text(record, "access", is_fetch ? "execute" : context->error & WRITE_FAULT ? "write" : "read");
  record_flag(record, "unmapped",
              info->signal == SIGSEGV && (info->code == SEGV_MAPERR || quarantine_holds(info->source.address)));
  if (is_fetch && context->rdi < SIGNAL_LIMIT) record_number(record, "delivering", context->rdi);
  record_flag(record, "returned", is_fetch && read_pointer(context->rsp - 8) == context->rip);
  record_flag(record, "stack_exhausted",
              !is_fetch &&
                  (!platform_read(context->rsp, &byte, 1) || context->rsp - info->source.address <= PAGE_SIZE));
}

/* glibc keeps the text of a failed assertion or of a heap check that it aborted on. */
static void record_abort_message(Record *record) {
  enum { TEXT_OFFSET = 4, LONGEST_MESSAGE = 1000 };
  if (!faults.abort_message || !platform_read(*faults.abort_message + TEXT_OFFSET, record->scratch, LONGEST_MESSAGE))
    return;
  record->scratch[LONGEST_MESSAGE] = 0;
  record_text(record, "message", (const char *)record->scratch);
}

static void record_fault(const SignalInfo *info, const SignalContext *at, bool is_handled) {
  Record record;
  loader_record_unfinished_unmaps();
  references_check();
  python_record_phase();
  bool is_in_call = record_calls_in_flight(thread_pointer());
  if (!record_begin(&record, "fault")) return;
  record_text(&record, "signal", crash_signal_name(info->signal));
  record_flag(&record, "handled", is_handled);
  if (info->code <= 0) record_number(&record, "sender", (u32)info->source.process.pid);
  else if (info->signal == SIGSEGV || info->signal == SIGBUS) record_memory_access(&record, info, at);
  if (is_in_call && info->code > 0)
    record_number(&record, "region", region_start(info->source.address, record.scratch));
  if (info->signal == SIGABRT) record_abort_message(&record);
  record_signal_stack(&record, at);
  record_python_stack(&record);
  record_end(&record);
}

/* The jump to a handler of SIGSEGV that is gone will fault with the signal blocked, which kills unrecorded. */
static void record_missing_handler(const Call *call, const SignalContext *interrupted, uptr handler) {
  enum { SEGV_MAPERR = 1 };
  SignalInfo info = {.signal = SIGSEGV, .code = SEGV_MAPERR, .source.address = handler};
  SignalContext context = *interrupted;
  context.rip = handler;
  context.rsp = (uptr)&call->return_address;
  context.rdi = SIGSEGV;
  faults.crashing_thread = SYSCALL(SYS_GETTID);
  record_fault(&info, &context, false);
}

static bool is_missing_code(uptr address) {
  u8 byte;
  return !library_at(address) && !platform_read(address, &byte, 1);
}

void on_signal(Call *call) {
  int signal = call->registers[RDI];
  const SignalInfo *info = (const SignalInfo *)call->registers[RSI];
  const SignalContext *context = (const SignalContext *)call->registers[RDX];
  Action *wanted = &faults.wanted[signal];
  uptr handler = wanted->handler;
  if (is_stack_request(info)) answer_stack_request(context);
  if (handler != SIG_DFL) {
    if (signal == SIGSEGV && !faults.crashing_thread && is_missing_code(handler))
      record_missing_handler(call, context, handler);
    else if (!faults.crashing_thread && is_worth_recording(context->rip)) record_fault(info, context, true);
    if (wanted->flags & SA_RESETHAND) {
      wanted->handler = SIG_DFL;
      install_entry(signal, wanted);
    }
    call->destination = handler;
    return;
  }
  if (is_own_process()) faults.crashing_thread = SYSCALL(SYS_GETTID);
  record_fault(info, context, false);
  /* Delivered again once this handler returns, so the exit status and a core dump show the fault itself. */
  KernelAction default_action = {SIG_DFL, 0, 0, 0};
  SYSCALL(SYS_RT_SIGACTION, signal, &default_action, NULL, 8);
  SYSCALL(SYS_RT_TGSIGQUEUEINFO, SYSCALL(SYS_GETPID), SYSCALL(SYS_GETTID), signal, info);
  call_return(call, 0);
}

/* Untraced, the crash would have ended the process already: another thread must not exit cleanly in the meantime. */
void faults_await_fatal(void) {
  for (int waited = 0; faults.crashing_thread && waited < FATAL_PATIENCE_MILLISECONDS; waited++)
    sleep_microseconds(1000);
}

bool faults_were_handled(void) { return survivable_faults_recorded > 0; }

void faults_after_fork(void) { faults.crashing_thread = survivable_faults_recorded = 0; }

extern void return_from_signal(void) __attribute__((visibility("hidden")));
__asm__(".pushsection .text\nreturn_from_signal: mov $15, %rax\n syscall\n.popsection");

/* With system calls of its own, as an attach can call nothing in libc. */
static void take_over_signal(int signal) {
  KernelAction found;
  if (SYSCALL(SYS_RT_SIGACTION, signal, NULL, &found, 8) < 0 || found.handler == SIG_IGN ||
      found.handler == signal_entry)
    return;
  faults.wanted[signal] = (Action){found.handler, {found.mask}, found.flags, found.restorer};
  Action action = with_entry(&faults.wanted[signal]);
  uptr restorer = found.handler == SIG_DFL ? (uptr)return_from_signal : found.restorer;
  KernelAction taken = {action.handler, action.flags | SA_RESTORER, restorer, action.mask[0]};
  SYSCALL(SYS_RT_SIGACTION, signal, &taken, NULL, 8);
}

void faults_start(void) {
  faults.is_started = true;
  survivable_faults_recorded = 0;
  faults.abort_message = (const uptr *)libc_export("__abort_msg");
  for (int signal = 1; signal <= SIGSYS; signal++)
    if (crash_signal_name(signal)) take_over_signal(signal);
}
