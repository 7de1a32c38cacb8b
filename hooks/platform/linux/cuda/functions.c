/*
 * Probes the driver, since most libraries link the runtime statically and CUPTI takes only one subscriber. A shared
 * runtime gets a few probes too, for the errors that it gives without asking the driver.
 */
#include "cuda.h"

#define MOST_ENTRIES 2048
#define MOST_FUNCTIONS 1200

static const struct {
  char name[48]; /* a pointer would have to be relocated in every program that the job starts */
  Role role;
} ROLES[] = {
    /* These fail by design. */
    {"cuGetProcAddress", UNPROBED},
    {"cuGetExportTable", UNPROBED},
    {"cuGetErrorName", UNPROBED},
    {"cuGetErrorString", UNPROBED},
    /* These only read the host's side of the driver. They are most of the calls around a launch. */
    {"cuCtxGetCurrent", UNPROBED},
    {"cuCtxGetDevice", UNPROBED},
    {"cuDevicePrimaryCtxGetState", UNPROBED},
    {"cuDeviceGetAttribute", UNPROBED},
    {"cuKernelGetName", UNPROBED},

    {"cuInit", INIT},
    {"cuLaunchKernel", LAUNCH},
    {"cuLaunchCooperativeKernel", LAUNCH},
    {"cuLaunchKernelEx", LAUNCH_WITH_CONFIG},
    {"cuGraphLaunch", LAUNCH_GRAPH},
    {"cuStreamBeginCapture", BEGIN_CAPTURE},
    {"cuStreamBeginCaptureToGraph", BEGIN_CAPTURE},
    {"cuStreamEndCapture", END_CAPTURE},
    {"cuGraphCreate", CREATE_GRAPH},
    {"cuGraphClone", CREATE_GRAPH},
    {"cuGraphInstantiate", INSTANTIATE},
    {"cuGraphInstantiateWithFlags", INSTANTIATE},
    {"cuGraphInstantiateWithParams", INSTANTIATE},
    {"cuCtxSynchronize_v2", WAIT_FOR_CONTEXT},
    {"cuCtxSynchronize", WAIT_FOR_ALL},
    {"cuStreamSynchronize", WAIT_FOR_STREAM},
    {"cuStreamQuery", WAIT_FOR_STREAM},
    {"cuMemcpyDtoH", WAIT_FOR_DEFAULT_STREAM},
    {"cuEventRecord", RECORD_EVENT},
    {"cuEventRecordWithFlags", RECORD_EVENT},
    {"cuEventSynchronize", WAIT_FOR_EVENT},
    {"cuEventQuery", WAIT_FOR_EVENT},
    {"cuEventDestroy", DESTROY_EVENT},
    {"cuModuleLoadData", LOAD},
    {"cuModuleLoadDataEx", LOAD},
    {"cuModuleLoadFatBinary", LOAD},
    {"cuLibraryLoadData", LOAD},
    {"cuModuleGetFunction", FIND_BY_NAME},
    {"cuLibraryGetKernel", FIND_BY_NAME},
    {"cuKernelGetFunction", DERIVE},
    {"cuLibraryGetModule", DERIVE},
};
/* Without --cuda, only the functions above and those that begin so are probed: nearly every error shows in one. */
static const char *const ALWAYS_CHECKED[] = {"cuMemAlloc",  "cuMemCreate", "cuMemFree",  "cuMemcpyAsync",
                                             "cuMemcpyDto", "cuMemcpyHto", "cuMemsetD8", "cuStreamWaitEvent"};
static const char *const RUNTIME_FUNCTIONS[] = {"cudaFree",
                                                "cudaFreeHost",
                                                "cudaMalloc",
                                                "cudaStreamDestroy",
                                                "cudaEventDestroy",
                                                "cudaDeviceSynchronize",
                                                "cudaStreamSynchronize",
                                                "cudaSetDevice",
                                                "cudaGetDevice",
                                                "cudaGetDeviceCount"};

Driver driver;
static Entry entries[MOST_ENTRIES];
static int entry_count;
static struct {
  uptr targets[MOST_FUNCTIONS];
  Wrapper *wrappers[MOST_FUNCTIONS];
  int count;
} wanted;

/* Also in its later versions, and for a thread's own stream. */
static bool is_named(const char *name, const char *plain) {
  return text_starts_with(name, plain) && (!name[text_length(plain)] || name[text_length(plain)] == '_');
}

static Role role_of(const char *name) {
  if (text_starts_with(name, "cuda")) return OF_RUNTIME;
  for (int index = 0; index < COUNT(ROLES); index++)
    if (is_named(name, ROLES[index].name)) return ROLES[index].role;
  return PLAIN;
}

static bool is_per_thread(const char *name) {
  const char *ending = name + text_length(name) - smaller(text_length(name), sizeof "_ptsz" - 1);
  return text_equals(ending, "_ptsz") || text_equals(ending, "_ptds");
}

static bool is_needed(const char *name, Role role) {
  if (role != PLAIN || settings.probes_cuda) return role != UNPROBED;
  for (int index = 0; index < COUNT(ALWAYS_CHECKED); index++)
    if (text_starts_with(name, ALWAYS_CHECKED[index])) return true;
  return false;
}

static void want(const char *name, uptr address) {
  Role role = role_of(name);
  if (!is_needed(name, role) || wanted.count == MOST_FUNCTIONS || entry_count == MOST_ENTRIES) return;
  for (int index = 0; index < wanted.count; index++)
    if (wanted.targets[index] == address) return;
  if (!library_has_code_at(address)) return;
  bool is_followed = settings.probes_cuda && role != PLAIN && role != OF_RUNTIME;
  Entry *entry = &entries[entry_count++];
  *entry = (Entry){{(uptr)(is_followed ? follow_call : check_result), 0}, name, role, is_per_thread(name), 0};
  wanted.wrappers[wanted.count] = &entry->wrapper;
  wanted.targets[wanted.count++] = address;
}

static void want_if_of_driver(const char *name, uptr address) {
  if (text_starts_with(name, "cu") && name[2] >= 'A' && name[2] <= 'Z') want(name, address);
}

static void *past_probe(const Library *library, const char *name) {
  uptr address = elf_export(library->map, name);
  for (int index = 0; index < wanted.count; index++)
    if (wanted.targets[index] == address && wanted.wrappers[index]->original)
      return (void *)wanted.wrappers[index]->original;
  return (void *)address;
}

void cuda_start(void) {
  if (settings.probes_cuda) asserts_watch();
}

/* The driver is known by its exports, and so is a stub that stands in for it. */
void cuda_probes_install(const Library *library) {
  if (settings.ends_with_host) return; /* after an attach, other threads may be in these functions */
  bool is_driver = elf_export(library->map, "cuInit") && elf_export(library->map, "cuDriverGetVersion");
  bool is_runtime = settings.probes_cuda && text_starts_with(text_basename(library->map->name), "libcudart");
  if (!is_driver && !is_runtime) return;
  if (settings.probes_cuda && !(handles_start() && kept_stacks_start() && launches_start())) return;
  wanted.count = 0;
  if (is_driver) elf_visit_exports(library->map, want_if_of_driver);
  else
    for (int index = 0; index < COUNT(RUNTIME_FUNCTIONS); index++)
      want(RUNTIME_FUNCTIONS[index], elf_export(library->map, RUNTIME_FUNCTIONS[index]));
  probes_install_wrappers(wanted.targets, wanted.count, wanted.wrappers);
  if (!is_driver) return;
  driver = (Driver){.version = past_probe(library, "cuDriverGetVersion"),
                    .device = past_probe(library, "cuCtxGetDevice"),
                    .count = past_probe(library, "cuDeviceGetCount"),
                    .attribute = past_probe(library, "cuDeviceGetAttribute"),
                    .context = past_probe(library, "cuCtxGetCurrent"),
                    .is_capturing = past_probe(library, "cuStreamIsCapturing")};
}
