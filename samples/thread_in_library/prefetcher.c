#include <pthread.h>
#include <unistd.h>

static int requests;

static void *prefetch_loop(void *unused) {
  char batch;
  while (read(requests, &batch, 1) > 0) continue;
  return unused;
}

void start_prefetching(int descriptor) {
  pthread_t thread;
  requests = descriptor;
  pthread_create(&thread, NULL, prefetch_loop, NULL);
}
