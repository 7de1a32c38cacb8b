#include <pthread.h>
#include <stdlib.h>

static pthread_key_t cache_key;

static void free_thread_cache(void *cache) { free(cache); }

__attribute__((constructor)) static void set_up_caches(void) { pthread_key_create(&cache_key, free_thread_cache); }

void *thread_cache(void) {
  if (!pthread_getspecific(cache_key)) pthread_setspecific(cache_key, malloc(4096));
  return pthread_getspecific(cache_key);
}
