/*
 * The order in which threads see each other's memory, where no lock or atomic_swap_if gives one. x86-64 keeps that of
 * `volatile` accesses by itself, so there these cost no instruction. arm64 does not.
 */
#ifndef LIBTRACE_ORDERING_H
#define LIBTRACE_ORDERING_H

#ifdef __TINYC__ /* Frida's, for Windows on x86-64: it has no fences, and moves no access */
#define release_fence() ((void)0)
#define acquire_fence() ((void)0)
#else
/* Ahead of the store that publishes a slot or frees it. */
#define release_fence() __atomic_thread_fence(__ATOMIC_RELEASE)
/* Behind the load that has found a slot published, and ahead of the one that checks it again. */
#define acquire_fence() __atomic_thread_fence(__ATOMIC_ACQUIRE)
#endif

/* Behind a compare-and-swap. On arm64, clang's lets a later load pass its store. */
#ifdef __x86_64__
#define swap_fence() ((void)0)
#else
#define swap_fence() __sync_synchronize()
#endif

#endif
