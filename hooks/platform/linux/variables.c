/* The environment, for the variables that govern runtimes. */
#include "linux.h"

static uptr environment_address;

/* The program may have its own copy of the variable, which is then the one in use. */
void variables_start(void) {
  environment_address = elf_export(glibc.loader->first, "__environ");
  if (!environment_address) environment_address = platform_find_export("environ");
}

const Watchlist *platform_watchlist(void) { return &settings.watched; }

uptr platform_library_export(const Library *library, const char *name) { return elf_export(library->map, name); }

const char *platform_variable(const char *name, u8 *scratch) {
  (void)scratch;
  uptr length = text_length(name);
  for (char **entry = (char **)read_pointer(environment_address); entry && *entry; entry++)
    if (text_starts_with(*entry, name) && (*entry)[length] == '=') return *entry + length + 1;
  return NULL;
}

void on_setenv(Call *call) {
  const char *name = (const char *)call->registers[RDI], *value = (const char *)call->registers[RSI];
  bool replaces = (int)call->registers[RDX];
  if (name && value && records_active() && (replaces || !platform_variable(name, NULL)))
    record_variable_change(name, text_length(name), value);
}

void on_unsetenv(Call *call) {
  const char *name = (const char *)call->registers[RDI];
  if (name && records_active()) record_variable_change(name, text_length(name), NULL);
}

void on_putenv(Call *call) {
  const char *entry = (const char *)call->registers[RDI], *end = entry;
  if (!entry || !records_active()) return;
  while (*end && *end != '=') end++;
  if (*end) record_variable_change(entry, end - entry, end + 1); /* for a bare name it calls unsetenv */
}
