/*
 * The part of ntdll that the recorder calls. Unlike the Win32 functions, these leave GetLastError() alone, and most
 * stay off the heap, whose lock the probed code may hold.
 */
#ifndef LIBTRACE_NT_H
#define LIBTRACE_NT_H

#include "../../types.h"

typedef int Status; /* negative for a failure */
typedef uptr Handle;

#define THIS_PROCESS (~(Handle)0)
#define THIS_THREAD (~(Handle)1)
enum { STATUS_TIMEOUT = 0x102, STATUS_PENDING = 0x103 };
enum { MEM_COMMIT = 0x1000, MEM_RESERVE = 0x2000, MEM_RELEASE = 0x8000, MEM_FREE = 0x10000, MEM_TOP_DOWN = 0x100000 };
enum { PAGE_NOACCESS = 1, PAGE_READWRITE = 4, PAGE_EXECUTE_READ = 0x20, PAGE_EXECUTE_READWRITE = 0x40 };

/* Offsets into a thread's environment block, and into the process's. */
enum { TEB_STACK_BASE = 8, TEB_PROCESS_ID = 0x40, TEB_THREAD_ID = 0x48, TEB_PEB = 0x60, TEB_LAST_ERROR = 0x68 };
enum { TEB_LOCAL_SLOTS = 0x1480, TEB_FIBER_STORAGE = 0x17c8, PEB_LOADER = 0x18, LOADER_LOAD_ORDER = 0x10 };

typedef struct {
  u16 size, capacity; /* in bytes */
  u16 *characters;
} WideText;

typedef struct LoaderEntry {
  struct LoaderEntry *next, *previous;
  uptr other_lists[4];
  uptr base, entry_point;
  u32 size;
  WideText path, name;
  u32 flags;
  u16 users; /* Wine counts them here */
} LoaderEntry;

typedef struct {
  volatile uptr status, size;
} IoResult;

typedef struct {
  uptr start, allocation;
  u32 first_protection, partition;
  uptr size;
  u32 state, protection, type;
} MemoryRegion;

typedef struct {
  Status exit_status;
  uptr environment_block, process, thread, affinity, priorities;
} ThreadFacts;

#define CONTEXT_SIZE 1232
typedef struct {
  uptr homes[6];
  u32 flags, vector_status;
  uptr segments_and_debugging[8];
  uptr registers[16]; /* in the order of their encoding */
  uptr rip;
} Context;

typedef struct {
  u32 code, flags;
  uptr earlier, pc;
  u32 argument_count;
  uptr arguments[15];
} Exception;

typedef struct {
  Exception *exception;
  Context *context;
} ExceptionPointers;

/* clang-format off */
#define NT_FUNCTIONS(F) \
  F(Status, LdrAddRefDll, (u32 flags, uptr base)) \
  F(Status, LdrGetDllDirectory, (WideText *folder)) \
  F(Status, LdrLockLoaderLock, (u32 flags, u32 *state, uptr *cookie)) \
  F(Status, LdrRegisterDllNotification, (u32 flags, void *callback, void *argument, uptr *cookie)) \
  F(Status, LdrUnlockLoaderLock, (u32 flags, uptr cookie)) \
  F(Status, NtAllocateVirtualMemory, (Handle process, uptr *start, uptr bits, uptr *size, u32 type, u32 protection)) \
  F(Status, NtCancelIoFile, (Handle file, IoResult *result)) \
  F(Status, NtClose, (Handle handle)) \
  F(Status, NtCreateEvent, (Handle *event, u32 access, void *attributes, int type, int is_set)) \
  F(Status, NtDelayExecution, (int is_alertable, const i64 *time)) \
  F(Status, NtFlushInstructionCache, (Handle process, uptr start, uptr size)) \
  F(Status, NtFreeVirtualMemory, (Handle process, uptr *start, uptr *size, u32 type)) \
  F(Status, NtGetContextThread, (Handle thread, Context *context)) \
  F(Status, NtGetNextThread, (Handle process, Handle thread, u32 access, u32 attributes, u32 flags, Handle *next)) \
  F(Status, NtOpenThread, (Handle *thread, u32 access, const uptr *attributes, const uptr *ids)) \
  F(Status, NtProtectVirtualMemory, (Handle process, uptr *start, uptr *size, u32 protection, u32 *previous)) \
  F(Status, NtQueryInformationFile, (Handle file, IoResult *result, void *answer, u32 size, int kind)) \
  F(Status, NtQueryInformationThread, (Handle thread, int kind, void *answer, u32 size, u32 *used)) \
  F(Status, NtQueryVirtualMemory, (Handle process, uptr address, int kind, void *answer, uptr size, uptr *used)) \
  F(Status, NtReadFile, (Handle file, Handle event, void *apc, void *argument, IoResult *result, void *to, \
                         u32 size, const i64 *offset, u32 *key)) \
  F(Status, NtReadVirtualMemory, (Handle process, uptr address, void *to, uptr size, uptr *done)) \
  F(Status, NtReleaseMutant, (Handle mutex, int *count)) \
  F(Status, NtResumeThread, (Handle thread, u32 *count)) \
  F(Status, NtSetEvent, (Handle event, int *previous)) \
  F(Status, NtSuspendThread, (Handle thread, u32 *count)) \
  F(Status, NtWaitForSingleObject, (Handle handle, int is_alertable, const i64 *time)) \
  F(Status, NtWriteFile, (Handle file, Handle event, void *apc, void *argument, IoResult *result, const void *from, \
                          u32 size, const i64 *offset, u32 *key)) \
  F(Status, NtYieldExecution, (void)) \
  F(u8, RtlAddFunctionTable, (const void *functions, u32 count, uptr base)) \
  F(uptr, RtlDecodePointer, (uptr pointer)) \
  F(u32, RtlGetCurrentDirectory_U, (u32 size, u16 *folder)) \
  F(Status, RtlQueryEnvironmentVariable_U, (void *environment, const WideText *name, WideText *value)) \
  F(int, RtlQueryPerformanceCounter, (u64 *ticks)) \
  F(int, RtlQueryPerformanceFrequency, (u64 *ticks_per_second))

#define NT_POINTER(type, name, parameters) type (*name) parameters;
typedef struct { NT_FUNCTIONS(NT_POINTER) } Ntdll;
/* clang-format on */
extern Ntdll nt;

#endif
