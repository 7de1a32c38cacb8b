/*
 * What Frida runs, on a thread of its own. It maps a new copy of the recorder each time, which dyld does not know of.
 * So that copy only has dyld load the lasting one, and calls it.
 */
#include <dlfcn.h>
#include <string.h>

/* `request` has three lines: a function's name, the host's address, and the recorder's path. */
__attribute__((visibility("default"))) void libtrace_injected(const char *request) {
  char lines[4096] = "", *rest = lines;
  strncat(lines, request, sizeof lines - 1);
  const char *name = strsep(&rest, "\n"), *address = strsep(&rest, "\n");
  void *recorder = rest ? dlopen(rest, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE) : NULL;
  void (*function)(const char *) = recorder ? dlsym(recorder, name) : NULL;
  if (function) function(address);
}
