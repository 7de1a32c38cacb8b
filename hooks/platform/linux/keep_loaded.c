/* --keep-loaded: makes the libraries that match a pattern impossible to unload. */
#include "linux.h"

uptr libc_dlmopen;

/* Called ahead of every dlclose, which is the first safe moment after a load to call the loader again. */
void keep_loaded_pin(void) {
  enum { LAZY_NOLOAD_NODELETE = 0x1005, NAMESPACE_WORD = 6 };
  if (!settings.keep_loaded[0]) return;
  for (Library *library = libraries.slots; library < libraries.slots + libraries.count; library++) {
    const LinkMap *map = library->map;
    if (!map || !library->awaits_pin) continue;
    ((void *(*)(uptr, const char *, int))libc_dlmopen)(((const uptr *)map)[NAMESPACE_WORD], map->name,
                                                       LAZY_NOLOAD_NODELETE);
    library->awaits_pin = false;
  }
}
