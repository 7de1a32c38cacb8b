#ifndef LIBTRACE_TYPES_H
#define LIBTRACE_TYPES_H

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;
typedef u64 uptr;

#undef NULL
#define NULL ((void *)0)
#define bool _Bool
#define true 1
#define false 0
#define PAGE_SIZE 4096
#define ENDBR64 0xfa1e0ff3u
#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline uptr smaller(uptr left, uptr right) { return left < right ? left : right; }

static inline uptr page_start(uptr address) { return address & ~(uptr)(PAGE_SIZE - 1); }

#endif
