/* Memory, time, files and atomics on macOS. */
#include "darwin.h"

#include <sched.h>
#include <sys/stat.h>
#include <time.h>

extern const MachHeader __dso_handle; /* the recorder's own */
const char *dyld_image_path_containing_address(const void *address);

u64 platform_now(void) { return clock_gettime_nsec_np(CLOCK_UPTIME_RAW) - settings.clock_origin; }

int platform_process(void) { return getpid(); }

u64 platform_introduce_child(void) {
  host_ask(&(Message){.kind = MESSAGE_CHILD}, "", NULL, 0);
  return getpid();
}

uptr platform_thread(void) {
  uint64_t id = 0;
  pthread_threadid_np(NULL, &id);
  return id;
}

uptr system_thread_key(void) { return (uptr)pthread_self(); }

uptr system_thread_id(mach_port_t thread) {
  thread_identifier_info_data_t facts;
  mach_msg_type_number_t count = THREAD_IDENTIFIER_INFO_COUNT;
  return thread_info(thread, THREAD_IDENTIFIER_INFO, (thread_info_t)&facts, &count) == KERN_SUCCESS ? facts.thread_id
                                                                                                    : 0;
}

char **platform_environment(void) { return *_NSGetEnviron(); }

void *platform_reserve(uptr size) {
  KEEP_ERRNO;
  void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  return memory == MAP_FAILED ? NULL : memory;
}

bool platform_can_reserve_late(void) { return false; }

bool platform_read(uptr address, void *to, uptr size) {
  vm_size_t done = 0;
  return vm_read_overwrite(mach_task_self(), address, size, (vm_address_t)to, &done) == KERN_SUCCESS && done == size;
}

uptr platform_address_limit(void) { return 1ull << 46; }

/* Unlike mmap, this takes a fixed place only if that is free. */
bool platform_block_range(uptr start, uptr size) {
  vm_address_t address = start;
  if (vm_allocate(mach_task_self(), &address, size, VM_FLAGS_FIXED) != KERN_SUCCESS) return false;
  vm_protect(mach_task_self(), address, size, false, VM_PROT_NONE);
  return true;
}

void platform_unblock_range(uptr start, uptr size) { vm_deallocate(mach_task_self(), start, size); }

void platform_yield(void) { sched_yield(); }

uptr atomic_swap_if(volatile uptr *cell, uptr expected, uptr value) {
  uptr held = __sync_val_compare_and_swap(cell, expected, value);
  swap_fence();
  return held;
}

uptr dyld_image_list(void) {
  task_dyld_info_data_t facts;
  mach_msg_type_number_t count = TASK_DYLD_INFO_COUNT;
  kern_return_t result = task_info(mach_task_self(), TASK_DYLD_INFO, (task_info_t)&facts, &count);
  return result == KERN_SUCCESS ? facts.all_image_info_addr : 0;
}

bool is_in_recorder(uptr address) {
  const MachSegment *text = macho_segment(&__dso_handle, NULL);
  return address - (uptr)&__dso_handle < text->size;
}

/* dyld does not count itself among the images. */
const char *dyld_path_of(const MachHeader *header) {
  enum { DYNAMIC_LINKER = 7 };
  if (header == &__dso_handle) return NULL;
  return header->kind == DYNAMIC_LINKER ? "/usr/lib/dyld" : dyld_image_path_containing_address(header);
}

u64 system_describe_file(const char *name, char *real_path) {
  KEEP_ERRNO;
  struct stat status;
  int file = open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  bool is_known = file >= 0 && fstat(file, &status) == 0 && fcntl(file, F_GETPATH, real_path) == 0;
  if (file >= 0) close(file);
  if (!is_known) return 0;
  u64 modified = status.st_mtimespec.tv_sec * 1000000000ull + status.st_mtimespec.tv_nsec;
  return file_number(status.st_dev, status.st_ino, status.st_size, modified);
}

/*
 * A page that the processor guards (TPRO) cannot be made writable, only replaced by a copy. That stays writable: dyld
 * and Objective-C would write to it without asking the kernel.
 */
bool system_write_pointer(uptr *slot, uptr value, bool is_read_only) {
  static vm_address_t last_copied;
  const vm_prot_t writable = VM_PROT_READ | VM_PROT_WRITE;
  vm_address_t page = (vm_address_t)slot & ~(vm_address_t)(vm_page_size - 1);
  if (vm_protect(mach_task_self(), page, vm_page_size, false, writable) != KERN_SUCCESS) {
    if (vm_protect(mach_task_self(), page, vm_page_size, false, writable | VM_PROT_COPY) != KERN_SUCCESS) return false;
    last_copied = page;
  }
  *(volatile uptr *)slot = value;
  if (is_read_only && page != last_copied) vm_protect(mach_task_self(), page, vm_page_size, false, VM_PROT_READ);
  return true;
}

/* With no memory, it takes the thread's away. */
void signal_stack_give(void *memory, uptr size) {
  KEEP_ERRNO;
  sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = size, .ss_flags = memory ? 0 : SS_DISABLE}, NULL);
}
