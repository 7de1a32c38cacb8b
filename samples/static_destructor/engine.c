/* engine.cpp as its compiler would translate it, for a machine with no C++ compiler. */
#include <stdlib.h>

static struct {
  int module;
  void (*release)(int);
} kernel_cache;

static void destroy_kernel_cache(void) {
  if (kernel_cache.release) kernel_cache.release(kernel_cache.module);
}

__attribute__((constructor)) static void construct_kernel_cache(void) { atexit(destroy_kernel_cache); }

void cache_kernel(int module, void (*release)(int)) {
  kernel_cache.module = module;
  kernel_cache.release = release;
}
