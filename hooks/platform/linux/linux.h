/* What the Linux parts of the recorder share. */
#ifndef LIBTRACE_LINUX_H
#define LIBTRACE_LINUX_H

#include "../../events/events.h"
#include "../../exit_handlers.h"
#include "../posix/posix.h"
#include "host.h"

#define EXPORTED __attribute__((visibility("default")))
#define WEAK __attribute__((weak, visibility("default")))

extern DynamicEntry _DYNAMIC[] __attribute__((visibility("hidden"))); /* the recorder's own */

/* start.c */
bool recorder_admit(u64 flags, const LoaderDebug *debug);
bool recorder_start(void);
void recorder_finish_start(void);

/* python_programs.c */
bool has_python_linked(void);
bool is_python_launcher(const LoaderDebug *debug);

/* probes.c */
typedef void Probe(Call *call);
typedef enum { IN_LOADER, IN_LIBC, IN_PYTHON, BEHIND_PYTHON_WRAPPER, ON_ITS_OWN } Place;

typedef struct {
  Place place;
  const char *name;
  Probe *probe;
  uptr *callable; /* gets the way to call the function past its probe, or the entry that stands on its own */
} Hook;

#define HOOK_CAPACITY 56
typedef struct {
  const Hook *hooks;
  int count;
} HookTable;

bool probes_install(const HookTable *table);
bool probes_install_missing(void); /* of that table, after a load */
void probes_install_optional(const uptr *targets, int count, Probe *probe, uptr *callables);
void probes_install_wrappers(const uptr *targets, int count, Wrapper *const *wrappers);
bool probes_would_split(const HookTable *table, const uptr *stops, uptr count);

/* hook_table.c */
extern const HookTable hook_table;

/* regions.c */
typedef struct {
  uptr start, offset;
  char *path; /* NULL for a gap */
  uptr end;
  bool is_private_data;
} Region;

bool visit_regions(bool (*visit)(const Region *, void *), void *context, u8 *scratch); /* until that returns false */
bool find_region(uptr address, Region *region, u8 *scratch);
uptr region_start(uptr address, u8 *scratch);

/* probe_memory.c */
#define PROBE_SLOT_SIZE 256
uptr probe_slot_near(uptr target, uptr earlier_slot);
bool code_write(uptr address, const u64 *code, uptr size);
void code_keep_mappings_whole(void);

/* own_memory.c */
void platform_reserve_beside_recorder(void);
void platform_reserve_far_from_recorder(void);
void own_memory_release(void *memory, uptr size);
bool memory_is_limited(void);

/* system.c */
#define DESCRIPTOR_LINK_SIZE 48
void descriptor_link(int descriptor, char link[DESCRIPTOR_LINK_SIZE]);
void read_descriptor_path(int descriptor, char path[PATH_SIZE + 1]);
u64 soft_limit(int resource);

/* elf.c */
typedef struct {
  u32 type, flags;
  u64 offset, address, physical_address, file_size, size, alignment;
} Segment;

enum { PT_LOAD = 1, PT_NOTE = 4, PT_GNU_EH_FRAME = 0x6474e550, PT_GNU_RELRO = 0x6474e552 };
enum { PF_X = 1, PF_W = 2, PF_R = 4 };
enum { DT_NEEDED = 1, DT_STRTAB = 5, DT_STRSZ = 10, DT_SONAME = 14, DT_DEBUG = 21 };

bool elf_learn_link_map_layout(const LinkMap *libc);
const Segment *elf_segments(const LinkMap *map, int *count);
uptr elf_dynamic_value(const LinkMap *map, i64 tag);
void elf_hide_from_loader(const LinkMap *map, i64 tag);
const char *elf_string(const LinkMap *map, uptr offset);
uptr elf_export(const LinkMap *map, const char *name);
uptr elf_export_with_size(const LinkMap *map, const char *name, uptr *size);
void elf_visit_exports(const LinkMap *map, void (*visit)(const char *name, uptr address));
void elf_export_tables(const LinkMap *map, MemoryVector *symbols, MemoryVector *names);
uptr elf_build_id(const LinkMap *map, u8 id[LONGEST_BUILD_ID], u8 *scratch); /* returns its size, or 0 */

/* link_maps.c */
typedef struct {
  const LoaderDebug *loader;
  const LinkMap *libc;
} Glibc;
extern Glibc glibc;

bool libraries_find_loader(const LoaderDebug *exported);
bool library_has_code_at(uptr address);
const char *library_role(const LinkMap *map);
Library *library_add(const LinkMap *map);
bool is_part_of_libc(const LinkMap *map);
uptr libc_export(const char *name);
int *libc_errno(void);

/* loader.c */
void loader_start(void);
int loader_state(void);
void loader_note_final_destructors(void);
void loader_record_unfinished_maps(void);
void loader_record_unfinished_unmaps(void);

/* attach/earlier_files.c */
int open_earlier_file(const Library *library, const char *name, char path[PATH_SIZE + 1]);

/* load_failures.c */
void load_failures_start(void);
void load_failures_calibrate(void);

/* load_times.c */
void load_times_begin(void);
void load_times_cancel(void);

/* audit/ */
void owned_callbacks_drop(uptr owner);
void note_signal_handler(const Call *call, int signal, uptr handler);
void threads_forget_id(uptr thread);
bool thread_is_alive(uptr thread);
void thread_locals_note_thread(void);

/* clang-format off */
#define ALL_ARGUMENTS(T) T a, T b, T c, T d, T e, T f, T g, T h, T i, T j, T k, T l, T m, T n, T o, T p
/* clang-format on */

/* cuda/ */
void cuda_start(void);
void cuda_probes_install(const Library *library);
void cuda_record_counts(void); /* as the program ends */
void cuda_after_fork(void);
void cuda_forget_thread(uptr thread);

/* call_probes.c */
void call_probes_install(void);

/* stalls.c */
void record_thread(const uptr registers[REGISTER_COUNT]);
bool is_stack_request(const SignalInfo *info);
void answer_stack_request(const uptr registers[REGISTER_COUNT]);

/* variables.c */
void variables_start(void);

/* thread_destructors.c */
void thread_destructor_note(uptr function, uptr owner);
void thread_destructor_record(const Library *library);

/* keep_loaded.c */
void keep_loaded_pin(void);

/* unwind.c: the function that has this address, by the unwind tables. The walk must have begun. */
bool walk_find_function(StackWalk *walk, uptr address, uptr *start, uptr *end);

/* imports.c */
void python_watch_imports(void); /* never from a signal handler */

/* callers.c */
bool is_called_by_python(const Call *call);
void record_callers_from(Record *record, const uptr registers[REGISTER_COUNT]);

/* attach/own_calls.c */
void own_calls_answer(const char *name);
void summary_await(void);
bool summary_is_awaited(void);

/* host_link.c */
extern Ticket ticket;
bool host_ask(Message *message, MemoryVector question, MemoryVector answer);
bool host_ask_briefly(Message *message, MemoryVector answer);
void host_tell(Message *message, int descriptor, bool waits);
void host_greet(Message *message);
void host_link_start(void);
bool host_is_gone(const Ticket *host);
bool host_refuse(u64 reason);
int host_trace_file(void);
void host_report_lost_records(void);

/* shared_files.c */
void shared_files_start(void);
u64 share_file(int descriptor);
void await_symbols(u64 file);

/* processes.c */
bool is_followed(void);
void follow_forks(void);

/* environment.c */
#define PRELOAD_VARIABLE "LD_PRELOAD="
char *find_variable(char *const *environment, const char *prefix);
char *preload_without_gate(const char *variable, const char *gate, char *copy);
char **environment_without_gate(char **given, bool code_has_run);

/* exec.c */
bool can_load_gate(const char *gate, int folder, const char *program);

/* signal_actions.c */
void signal_actions_start(void);
bool crash_signal_is_ignored(int signal);  /* the recorder's handler is then not in place */
const char *crash_signal_name(int signal); /* NULL for any other signal */
void answer_sigaction(Call *call);
uptr signal_handler(uptr signal);      /* as the program set it */
uptr crash_signal_handler(int signal); /* likewise, for one that has come through `signal_entry` */
void note_handler_entered(int signal);

/* faults.c, signal_stacks.c */
void faults_start(void);
void faults_after_fork(void);
bool faults_were_handled(void);
void faults_await_fatal(void);
void signal_stacks_after_fork(void);
void signal_stack_give(void);
bool signal_stack_has_room(uptr size); /* true for a thread that is not running on one */

/* exit_probes.c */
#define HANDLER_CAPACITY (256 * 1024)
#define PYTHON_HANDLER_CAPACITY 32 /* CPython's own limit */
extern uptr python_handler_entry;
void exit_probes_start(void);

#endif
