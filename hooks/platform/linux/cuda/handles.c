/* Keeps the name and the origin of each kernel from its lookup. After a sticky error, the driver would tell neither. */
#include "cuda.h"

#define HANDLE_BITS 17
#define HANDLES_TRIED 32
#define NAMES_SIZE (32 * 1024 * 1024)
#define LONGEST_NAME 2048

static Handle *handles;
static char *names;
static uptr names_used;

bool handles_start(void) {
  if (!handles) handles = platform_reserve(sizeof(Handle) << HANDLE_BITS);
  if (!names) names = platform_reserve(NAMES_SIZE);
  return handles && names;
}

static Handle *handle_slot(uptr handle, int attempt) {
  return &handles[((handle * 0x9e3779b97f4a7c15ull >> (64 - HANDLE_BITS)) + attempt) % (1 << HANDLE_BITS)];
}

const Handle *handle_find(uptr handle) {
  for (int attempt = 0; handle && attempt < HANDLES_TRIED; attempt++)
    if (handle_slot(handle, attempt)->handle == handle) return handle_slot(handle, attempt);
  return NULL;
}

static const char *kept_name(const char *name) {
  uptr size = smaller(text_length(name), LONGEST_NAME), at = __sync_fetch_and_add(&names_used, size + 1);
  if (at + size >= NAMES_SIZE) return NULL;
  bytes_copy(names + at, name, size);
  release_fence();
  return names + at;
}

static u64 hash_of(const char *name) {
  u64 hash = 0;
  while (name && *name) hash = mixed(hash, *name++);
  return hash;
}

void handle_note(uptr handle, const char *name, uptr image) {
  for (int attempt = 0; handle && attempt < HANDLES_TRIED; attempt++) {
    Handle *slot = handle_slot(handle, attempt);
    if (slot->handle != handle && atomic_swap_if(&slot->handle, 0, handle) != 0) continue;
    if (!name || !slot->name || !text_equals(name, slot->name)) {
      slot->name = name ? kept_name(name) : NULL;
      slot->name_hash = hash_of(name);
    }
    slot->image = image;
    return;
  }
}
