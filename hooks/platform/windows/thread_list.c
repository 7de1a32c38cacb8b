/* The threads of this process. */
#include "win.h"

enum { THREAD_SUSPEND_RESUME = 2, THREAD_GET_CONTEXT = 8, THREAD_QUERY_INFORMATION = 0x40 };

static Handle next_thread(Handle previous) {
  Handle next = 0;
  u32 rights = THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT | THREAD_QUERY_INFORMATION;
  return nt.NtGetNextThread(THIS_PROCESS, previous, rights, 0, 0, &next) < 0 ? 0 : next;
}

/* Returns 0 for one that has ended, or that is another process's. */
uptr thread_id(Handle thread) {
  ThreadFacts facts;
  if (nt.NtQueryInformationThread(thread, 0, &facts, sizeof facts, NULL) < 0) return 0;
  return facts.exit_status == STATUS_PENDING && facts.process == own_process_id() ? facts.thread : 0;
}

uptr thread_routine(Handle thread) {
  enum { START_ADDRESS = 9 };
  uptr routine = 0;
  nt.NtQueryInformationThread(thread, START_ADDRESS, &routine, sizeof routine, NULL);
  return routine;
}

/* The list starts after 0 and ends with 0. The caller closes each handle. */
Handle next_other_thread(Handle previous) {
  Handle next = next_thread(previous);
  if (!next || thread_id(next) != platform_thread()) return next;
  Handle after = next_thread(next);
  nt.NtClose(next);
  return after;
}

/* The list is in the order of creation. */
uptr main_thread_id(void) {
  Handle first = next_thread(0);
  uptr id = first ? thread_id(first) : 0;
  if (first) nt.NtClose(first);
  return id;
}

bool thread_is_alive(uptr id) {
  uptr no_attributes[6] = {sizeof no_attributes}, ids[] = {0, id};
  Handle thread;
  if (nt.NtOpenThread(&thread, THREAD_QUERY_INFORMATION, no_attributes, ids) < 0) return false;
  bool is_alive = thread_id(thread) == id;
  nt.NtClose(thread);
  return is_alive;
}

/* Of a suspended thread, or NULL. `scratch` is aligned, and holds CONTEXT_SIZE. */
const Context *thread_context(Handle thread, u8 *scratch) {
  enum { CONTROL_AND_INTEGERS = 0x100003 };
  Context *context = (Context *)scratch;
  context->flags = CONTROL_AND_INTEGERS;
  return nt.NtGetContextThread(thread, context) < 0 ? NULL : context;
}
