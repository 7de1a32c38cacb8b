/* Records crashes. The probe at `signal_entry` then goes on to the program's handler or to the default action. */
#include "ending/ending.h"

#define FATAL_PATIENCE_MILLISECONDS 1000

typedef struct {
  const uptr *abort_message;
  volatile int crashing_thread;
} Faults;
static Faults faults TOUCHED_BY_EVERY_CHILD;

/* A signal, and the thread as it found it. */
typedef struct {
  const SignalInfo *info;
  const SignalContext *context;
  uptr registers[REGISTER_COUNT];
} Delivery;

/* Python ignores SIGPIPE as it starts, before it imports any extension module. */
static bool is_pythons_start(const Call *call) {
  enum { SIGPIPE = 13 };
  return (u32)call_argument(call, 0) == SIGPIPE && is_called_by_python(call);
}

void on_sigaction(Call *call) {
  const uptr *requested_handler = (const uptr *)call_argument(call, 1); /* the first field of its action */
  if (requested_handler && records_active() && is_own_process()) {
    python_record_phase(); /* Python resets SIGINT as it starts to finalize */
    note_signal_handler(call, call_argument(call, 0), *requested_handler);
    if (is_pythons_start(call)) python_watch_imports();
  }
  answer_sigaction(call);
}

static void describe_access(Fault *fault, const Delivery *at) {
  enum { SEGV_MAPERR = 1, SI_KERNEL = 128 };
  u8 byte;
  uptr address = at->info->source.address, pc = at->registers[REGISTER_PC], stack = at->registers[REGISTER_SP];
  /* As for a wild pointer or a misaligned vector, where the processor gives no address. */
  if (at->info->code == SI_KERNEL) return;
  bool is_fetch = fault_is_fetch(at->context) || address == pc;
  uptr first_argument = register_argument(at->registers, 0);
  fault->address = address;
  fault->access = is_fetch ? EXECUTE_ACCESS : fault_is_write(at->context) ? WRITE_ACCESS : READ_ACCESS;
  fault->is_unmapped = at->info->signal == SIGSEGV && (at->info->code == SEGV_MAPERR || quarantine_holds(address));
  fault->delivering = first_argument;
  fault->may_be_delivering = is_fetch && first_argument < SIGNAL_LIMIT;
  fault->came_by_return = is_fetch && came_by_return(at->registers);
  fault->exhausts_stack = !is_fetch && (!platform_read(stack, &byte, 1) || stack - address <= settings.page_size);
}

/* glibc keeps the text of a failed assertion or of a heap check that it aborted on. NULL if there is none. */
static const char *read_abort_message(u8 *scratch) {
  enum { TEXT_OFFSET = 4, LONGEST_MESSAGE = 1000 };
  if (!faults.abort_message || !platform_read(*faults.abort_message + TEXT_OFFSET, scratch, LONGEST_MESSAGE))
    return NULL;
  scratch[LONGEST_MESSAGE] = 0;
  return (const char *)scratch;
}

static void record_fault(const Delivery *at, bool is_handled) {
  Record record;
  const SignalInfo *info = at->info;
  Fault fault = {.signal = crash_signal_name(info->signal), .is_handled = is_handled, .registers = at->registers};
  loader_record_unfinished_maps();
  loader_record_unfinished_unmaps();
  references_check();
  cuda_record_counts();
  python_record_phase();
  bool is_in_call = record_calls_in_flight(thread_pointer());
  if (!begin_fault_record(&record)) return;
  fault.was_sent = info->code <= 0;
  if (fault.was_sent) fault.sender = info->source.process.pid;
  else if (info->signal == SIGSEGV || info->signal == SIGBUS) describe_access(&fault, at);
  fault.has_region = is_in_call && !fault.was_sent;
  if (fault.has_region) fault.region = region_start(info->source.address, record.scratch);
  if (info->signal == SIGABRT) fault.message = read_abort_message(record.scratch);
  describe_fault(&record, &fault);
  record_fault_clues(&record, info, at->registers);
  record_end(&record);
}

/* The jump to a handler of SIGSEGV that is gone will fault with the signal blocked, which kills unrecorded. */
static void record_missing_handler(const Call *call, const SignalContext *interrupted, uptr handler) {
  enum { SEGV_MAPERR = 1 };
  SignalInfo info = {.signal = SIGSEGV, .code = SEGV_MAPERR, .source.address = handler};
  Delivery delivery = {.info = &info, .context = interrupted};
  registers_at_signal(delivery.registers, interrupted);
  registers_enter(delivery.registers, call, handler);
  faults.crashing_thread = SYSCALL(SYS_GETTID);
  record_fault(&delivery, false);
}

static bool is_missing_code(uptr address) {
  u8 byte;
  return !library_at(address) && !platform_read(address, &byte, 1);
}

void on_signal(Call *call) {
  int signal = call_argument(call, 0);
  const SignalInfo *info = (const SignalInfo *)call_argument(call, 1);
  SignalContext *context = (SignalContext *)call_argument(call, 2);
  if ((signal == SIGSEGV || signal == SIGBUS) && info->code > 0 && skip_failed_peek(context))
    return call_return(call, 0);
  uptr handler = crash_signal_handler(signal);
  Delivery delivery;
  delivery.info = info, delivery.context = context;
  registers_at_signal(delivery.registers, context);
  if (is_stack_request(info)) answer_stack_request(delivery.registers);
  if (handler != SIG_DFL) {
    if (signal == SIGSEGV && !faults.crashing_thread && is_missing_code(handler))
      record_missing_handler(call, context, handler);
    else if (!faults.crashing_thread && is_worth_recording(delivery.registers[REGISTER_PC]))
      record_fault(&delivery, true);
    note_handler_entered(signal);
    call->destination = handler;
    return;
  }
  if (is_own_process()) faults.crashing_thread = SYSCALL(SYS_GETTID);
  record_fault(&delivery, false);
  summary_await();
  /* Delivered again once this handler returns, so the exit status and a core dump show the fault itself. */
  KernelAction default_action = {SIG_DFL, 0, 0, 0};
  SYSCALL(SYS_RT_SIGACTION, signal, &default_action, NULL, 8);
  SYSCALL(SYS_RT_TGSIGQUEUEINFO, SYSCALL(SYS_GETPID), SYSCALL(SYS_GETTID), signal, info);
  call_return(call, 0);
}

/* Untraced, the crash would have ended the process already: another thread must not exit cleanly in the meantime. */
void faults_await_fatal(void) {
  termination_await();
  for (int waited = 0; faults.crashing_thread && (waited < FATAL_PATIENCE_MILLISECONDS || summary_is_awaited());
       waited++)
    sleep_microseconds(1000);
}

bool faults_were_handled(void) { return survivable_faults_recorded > 0; }

void faults_after_fork(void) { faults.crashing_thread = survivable_faults_recorded = 0; }

void faults_start(void) {
  survivable_faults_recorded = 0;
  faults.abort_message = (const uptr *)libc_export("__abort_msg");
  signal_actions_start();
}
