#include <dlfcn.h>
#include <pthread.h>

static void *find_backend(void *unused) { return dlopen("libm.so.6", RTLD_NOW); }

__attribute__((constructor)) static void start_plugin(void) {
  pthread_t finder;
  pthread_create(&finder, 0, find_backend, 0);
  pthread_join(finder, 0);
}
