// Sets the recorder up in a Linux process that the gate holds. No JavaScript runs after this.

import { Recorder } from "../../module.js";
import { attachProbe, makeEntry, removeProbes, skipWrapper } from "./probes.js";

/** From capture/linux/inject.py. Numbers are decimal text, as they can pass 2^53. */
interface Settings {
  source: string;
  tracePath: number[];
  traceDevice: string;
  traceInode: string;
  clockOrigin: string;
  loaderDebug: string;
  quarantine: boolean;
  keepLoaded: number[][];
}

const LIBC_PROBES = {
  dlopen: "on_dlopen",
  dlclose: "on_dlclose",
  _dl_signal_exception: "on_loader_error",
  __cxa_finalize: "on_finalize",
  __cxa_atexit: "on_cxa_atexit",
  on_exit: "on_on_exit",
  exit: "on_exit_call",
  _exit: "on_immediate_exit",
  execve: "on_execve",
  wait4: "on_wait4",
  waitid: "on_waitid",
  munmap: "on_munmap",
  mremap: "on_munmap",
  pthread_key_create: "on_key_create",
  pthread_key_delete: "on_key_delete",
  __register_atfork: "on_register_atfork",
  __cxa_at_quick_exit: "on_at_quick_exit",
  pthread_create: "on_thread_create",
  __ctype_init: "on_thread_start",
};

/** Functions that the recorder hands to the kernel or to libc, by the state that holds their address. */
const ENTRIES = {
  signal_entry: "on_signal",
  cxa_handler_entry: "on_cxa_handler",
  on_exit_handler_entry: "on_on_exit_handler",
  thread_routine_entry: "on_thread_routine",
  python_handler_entry: "on_python_handler",
};

function allocateText(bytes: number[]): NativePointer {
  const text = Memory.alloc(bytes.length + 1);
  text.writeByteArray([...bytes, 0]);
  return text;
}

function findExport(recorder: Recorder, finder: string, name: string): NativePointer {
  return recorder.call(finder, Memory.allocUtf8String(name));
}

function probeLibc(recorder: Recorder): void {
  const probe = (name: string, handler: string): NativePointer => {
    const target = findExport(recorder, "libc_export", name);
    if (target.isNull()) throw new Error(`its C library has no ${name}`);
    return attachProbe(target, recorder.address(handler));
  };
  const notifier = recorder.call("libraries_notifier");
  attachProbe(notifier, recorder.address("on_loader_state"));
  for (const [name, handler] of Object.entries(LIBC_PROBES)) probe(name, handler);
  for (const [state, handler] of Object.entries(ENTRIES)) {
    recorder.state(state).writePointer(makeEntry(recorder.address(handler), notifier));
  }
  recorder.state("libc_sigaction").writePointer(probe("sigaction", "on_sigaction"));
  recorder.state("libc_dlmopen").writePointer(probe("dlmopen", "on_dlmopen"));
}

function probePython(recorder: Recorder): void {
  const finalize = findExport(recorder, "platform_find_export", "Py_FinalizeEx");
  const atExit = findExport(recorder, "platform_find_export", "Py_AtExit");
  // From 3.13, Py_FinalizeEx is a wrapper that the interpreter's own callers go around.
  if (!finalize.isNull()) attachProbe(skipWrapper(finalize), recorder.address("on_python_finalize"));
  if (!atExit.isNull()) attachProbe(atExit, recorder.address("on_python_atexit"));
}

rpc.exports = {
  /** Returns the address of the function that starts recording. Until it is called, the probes do nothing. */
  prepare(settings: Settings): string {
    const recorder = new Recorder(settings.source);
    recorder.call("trace_file_choose", allocateText(settings.tracePath), ptr(settings.traceDevice), ptr(settings.traceInode));
    if (settings.quarantine) recorder.call("quarantine_turn_on");
    for (const pattern of settings.keepLoaded) recorder.call("keep_loaded_add", allocateText(pattern));
    recorder.state("clock_origin").writePointer(ptr(settings.clockOrigin));
    if (recorder.call("libraries_prepare", ptr(settings.loaderDebug)).and(0xff).isNull()) {
      throw new Error("its loader keeps its libraries in a way that libtrace does not know");
    }
    probeLibc(recorder);
    probePython(recorder);
    recorder.call("loader_calibrate");
    return recorder.address("recorder_start").toString();
  },

  /** Frida calls this before it frees the recorder: when the set-up failed, or libtrace was killed during it. */
  dispose: removeProbes,
};
