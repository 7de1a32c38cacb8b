/* The conventions of Linux on x86-64. arch/linux.h says what each name is for. */
#ifndef LIBTRACE_X86_64_LINUX_ABI_H
#define LIBTRACE_X86_64_LINUX_ABI_H

#define ELF_MACHINE 62
#define JUMP_SIZE 5
#define JUMP_REACH 0x70000000ull
#define WRITING_UNGUARDS_CODE false
#define THUNK_SIZE 16
#define REGISTER_ARGUMENTS 6
#define CALL_PUSHES 8

typedef u64 CodeUnit;

enum {
  SYS_READ = 0,
  SYS_WRITE = 1,
  SYS_CLOSE = 3,
  SYS_FSTAT = 5,
  SYS_MMAP = 9,
  SYS_MPROTECT = 10,
  SYS_MUNMAP = 11,
  SYS_RT_SIGACTION = 13,
  SYS_RT_SIGPROCMASK = 14,
  SYS_WRITEV = 20,
  SYS_SCHED_YIELD = 24,
  SYS_MINCORE = 27,
  SYS_MADVISE = 28,
  SYS_NANOSLEEP = 35,
  SYS_GETPID = 39,
  SYS_SOCKET = 41,
  SYS_CONNECT = 42,
  SYS_SENDMSG = 46,
  SYS_RECVMSG = 47,
  SYS_GETSOCKOPT = 55,
  SYS_EXECVE = 59,
  SYS_KILL = 62,
  SYS_FCNTL = 72,
  SYS_GETRLIMIT = 97,
  SYS_GETEUID = 107,
  SYS_GETPPID = 110,
  SYS_GETPGID = 121,
  SYS_SIGALTSTACK = 131,
  SYS_STATFS = 137,
  SYS_MUNLOCK = 150,
  SYS_MLOCKALL = 151,
  SYS_GETTID = 186,
  SYS_SCHED_GETAFFINITY = 204,
  SYS_GETDENTS64 = 217,
  SYS_TIMER_CREATE = 222,
  SYS_TIMER_SETTIME = 223,
  SYS_CLOCK_GETTIME = 228,
  SYS_TGKILL = 234,
  SYS_OPENAT = 257,
  SYS_NEWFSTATAT = 262,
  SYS_READLINKAT = 267,
  SYS_FACCESSAT = 269,
  SYS_PPOLL = 271,
  SYS_RT_TGSIGQUEUEINFO = 297,
  SYS_PROCESS_VM_READV = 310,
  SYS_MEMFD_CREATE = 319,
  SYS_EXECVEAT = 322
};

typedef struct {
  u64 device, inode, links;
  u32 mode, owner[3];
  u64 special_device, size, block_size, blocks, accessed[2], modified[2], changed[2], reserved[3];
} FileStatus;

typedef struct {
  uptr flags, link, stack[3];
  uptr r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, eflags, segments, error;
} SignalContext;

typedef struct Call {
  uptr registers[RIP];
  uptr destination;
  uptr unused; /* a destination left in this slot would look like a spent return address */
  uptr return_address;
} Call;

static inline i64 system_call(i64 number, uptr first, uptr second, uptr third, uptr fourth, uptr fifth, uptr sixth) {
  register uptr r10 __asm__("r10") = fourth, r8 __asm__("r8") = fifth, r9 __asm__("r9") = sixth;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}

#define DTV_OFFSET 8 /* from the thread's pointer, to that of its table of thread-local blocks */

static inline uptr thread_pointer(void) {
  uptr pointer;
  __asm__("mov %%fs:0, %0" : "=r"(pointer));
  return pointer;
}

static inline uptr peek(uptr address) {
  uptr word = 0;
  __asm__ volatile(
      "1: mov (%1), %0\n2:\n.pushsection libtrace_peeks, \"a\"\n.balign 4\n.long 1b - ., 2b - .\n.popsection"
      : "+&r"(word)
      : "r"(address));
  return word;
}

static inline int argument_register(int index) {
  static const u8 IN_ORDER[REGISTER_ARGUMENTS] = {RDI, RSI, RDX, RCX, R8, R9};
  return IN_ORDER[index];
}

static inline uptr register_argument(const uptr *registers, int index) { return registers[argument_register(index)]; }

static inline uptr system_call_argument(const uptr *registers, int index) {
  return index == 3 ? registers[R10] : register_argument(registers, index);
}

static inline uptr call_return_address(const Call *call) { return call->return_address; }

static inline uptr call_stack_pointer(const Call *call) { return (uptr)&call->return_address; }

static inline uptr call_argument(const Call *call, int index) {
  const uptr *on_stack = (const uptr *)(call + 1);
  return index < REGISTER_ARGUMENTS ? register_argument(call->registers, index) : on_stack[index - REGISTER_ARGUMENTS];
}

static inline void call_set_argument(Call *call, int index, uptr value) {
  call->registers[argument_register(index)] = value;
}

static inline uptr call_thunk_id(const Call *call) { return call->registers[R11]; }

__attribute__((always_inline)) static inline void registers_here(uptr *registers) {
  __asm__ volatile("lea 0(%%rip), %%rax\n mov %%rax, %0\n mov %%rsp, %1\n mov %%rbp, %2"
                   : "=m"(registers[RIP]), "=m"(registers[RSP]), "=m"(registers[RBP])::"rax");
}

static inline bool fault_is_write(const SignalContext *at) { return at->error & 2; }

static inline bool fault_is_fetch(const SignalContext *at) { return at->error & 16; }

/* probes.ts has aimed it. */
static inline u64 jump_aimed(u64 jump, uptr from, uptr to) {
  (void)from, (void)to;
  return jump;
}

/* The processor keeps its caches in step by itself. */
static inline void code_was_written(uptr address, uptr size) { (void)address, (void)size; }

#endif
