/* The conventions of Linux on arm64. arch/linux.h says what each name is for. */
#ifndef LIBTRACE_ARM64_LINUX_ABI_H
#define LIBTRACE_ARM64_LINUX_ABI_H

#define ELF_MACHINE 183
#define JUMP_SIZE 4
#define JUMP_REACH 0x7000000ull
#define WRITING_UNGUARDS_CODE true /* it ends BTI */
#define THUNK_SIZE 24
#define REGISTER_ARGUMENTS 8
#define CALL_PUSHES 0

typedef u32 CodeUnit;

enum {
  SYS_FCNTL = 25,
  SYS_STATFS = 43,
  SYS_FACCESSAT = 48,
  SYS_OPENAT = 56,
  SYS_CLOSE = 57,
  SYS_GETDENTS64 = 61,
  SYS_READ = 63,
  SYS_WRITE = 64,
  SYS_WRITEV = 66,
  SYS_PPOLL = 73,
  SYS_READLINKAT = 78,
  SYS_NEWFSTATAT = 79,
  SYS_FSTAT = 80,
  SYS_NANOSLEEP = 101,
  SYS_TIMER_CREATE = 107,
  SYS_TIMER_SETTIME = 110,
  SYS_CLOCK_GETTIME = 113,
  SYS_SCHED_GETAFFINITY = 123,
  SYS_SCHED_YIELD = 124,
  SYS_KILL = 129,
  SYS_TGKILL = 131,
  SYS_SIGALTSTACK = 132,
  SYS_RT_SIGACTION = 134,
  SYS_RT_SIGPROCMASK = 135,
  SYS_GETPGID = 155,
  SYS_GETRLIMIT = 163,
  SYS_GETPID = 172,
  SYS_GETPPID = 173,
  SYS_GETEUID = 175,
  SYS_GETTID = 178,
  SYS_SOCKET = 198,
  SYS_CONNECT = 203,
  SYS_GETSOCKOPT = 209,
  SYS_SENDMSG = 211,
  SYS_RECVMSG = 212,
  SYS_MUNMAP = 215,
  SYS_EXECVE = 221,
  SYS_MMAP = 222,
  SYS_MPROTECT = 226,
  SYS_MUNLOCK = 229,
  SYS_MLOCKALL = 230,
  SYS_MINCORE = 232,
  SYS_MADVISE = 233,
  SYS_RT_TGSIGQUEUEINFO = 240,
  SYS_PROCESS_VM_READV = 270,
  SYS_MEMFD_CREATE = 279,
  SYS_EXECVEAT = 281
};

typedef struct {
  u64 device, inode;
  u32 mode, links, owner[2];
  u64 special_device, padding, size, block_size, blocks, accessed[2], modified[2], changed[2], reserved;
} FileStatus;

typedef struct {
  uptr flags, link, stack[3], mask[17], fault_address;
  uptr registers[REGISTER_COUNT], state, padding;
  u8 records[4096];
} SignalContext;

typedef struct Call {
  uptr vectors[16];
  uptr registers[REGISTER_SP];
  uptr destination;
} Call;

static inline i64 system_call(i64 number, uptr first, uptr second, uptr third, uptr fourth, uptr fifth, uptr sixth) {
  register uptr x0 __asm__("x0") = first, x1 __asm__("x1") = second, x2 __asm__("x2") = third;
  register uptr x3 __asm__("x3") = fourth, x4 __asm__("x4") = fifth, x5 __asm__("x5") = sixth;
  register i64 x8 __asm__("x8") = number; /* the kernel changes it to restart a sleep */
  __asm__ volatile("svc 0" : "+r"(x0), "+r"(x8) : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
  return x0;
}

#define DTV_OFFSET 0 /* from the thread's pointer, to that of its table of thread-local blocks */

static inline uptr thread_pointer(void) {
  uptr pointer;
  __asm__("mrs %0, tpidr_el0" : "=r"(pointer));
  return pointer;
}

static inline uptr peek(uptr address) {
  uptr word = 0;
  __asm__ volatile(
      "1: ldr %0, [%1]\n2:\n.pushsection libtrace_peeks, \"a\"\n.balign 4\n.long 1b - ., 2b - .\n.popsection"
      : "+&r"(word)
      : "r"(address));
  return word;
}

static inline uptr register_argument(const uptr *registers, int index) { return registers[index]; }

static inline uptr system_call_argument(const uptr *registers, int index) { return registers[index]; }

static inline uptr call_return_address(const Call *call) { return call->registers[REGISTER_RETURN]; }

static inline uptr call_stack_pointer(const Call *call) { return (uptr)(call + 1); }

static inline uptr call_argument(const Call *call, int index) {
  const uptr *on_stack = (const uptr *)(call + 1);
  return index < REGISTER_ARGUMENTS ? call->registers[index] : on_stack[index - REGISTER_ARGUMENTS];
}

static inline void call_set_argument(Call *call, int index, uptr value) { call->registers[index] = value; }

static inline uptr call_thunk_id(const Call *call) { return call->registers[17]; }

__attribute__((always_inline)) static inline void registers_here(uptr *registers) {
  __asm__ volatile("adr x16, .\n str x16, %0\n mov x16, sp\n str x16, %1\n str x29, %2\n str x30, %3"
                   : "=m"(registers[REGISTER_PC]), "=m"(registers[REGISTER_SP]), "=m"(registers[REGISTER_FP]),
                     "=m"(registers[REGISTER_RETURN])::"x16");
}

/* Of an add or a sub. */
static inline uptr added_immediate(u32 code) { return (uptr)(code >> 10 & 0xfff) << (code >> 22 & 1 ? 12 : 0); }

u64 fault_syndrome(const SignalContext *at); /* the processor's account of the fault, or 0 */

static inline bool fault_is_write(const SignalContext *at) {
  enum { DATA_ABORT = 0x24, WRITES = 0x40, MAINTAINS_CACHE = 0x100 };
  u64 syndrome = fault_syndrome(at);
  return (syndrome >> 26 & 63) == DATA_ABORT && (syndrome & (WRITES | MAINTAINS_CACHE)) == WRITES;
}

static inline bool fault_is_fetch(const SignalContext *at) {
  enum { INSTRUCTION_ABORT = 0x20 };
  return (fault_syndrome(at) >> 26 & 63) == INSTRUCTION_ABORT;
}

static inline u64 jump_aimed(u64 jump, uptr from, uptr to) { return jump | ((to - from) >> 2 & 0x3ffffff); }

static inline void code_was_written(uptr address, uptr size) {
  enum { SMALLEST_LINE = 16 };
  uptr first = address & -(uptr)SMALLEST_LINE, end = address + size;
  for (uptr line = first; line < end; line += SMALLEST_LINE) __asm__ volatile("dc cvau, %0" : : "r"(line) : "memory");
  __asm__ volatile("dsb ish" : : : "memory");
  for (uptr line = first; line < end; line += SMALLEST_LINE) __asm__ volatile("ic ivau, %0" : : "r"(line) : "memory");
  __asm__ volatile("dsb ish\n isb" : : : "memory");
}

#endif
