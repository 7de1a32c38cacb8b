/* Virtual machines and collectors fault by design, all the time: past the first few, only new places are recorded. */
#include "libraries.h"

#define FAULTS_ALWAYS_RECORDED 64
#define FAULTS_LIMIT 1024
#define FAULT_SITES_REMEMBERED 251

static uptr fault_sites[FAULT_SITES_REMEMBERED];
int survivable_faults_recorded TOUCHED_BY_EVERY_CHILD;

bool is_worth_recording(uptr pc) {
  bool is_new = fault_sites[pc % FAULT_SITES_REMEMBERED] != pc;
  fault_sites[pc % FAULT_SITES_REMEMBERED] = pc;
  int limit = library_at(pc) ? FAULTS_LIMIT : FAULTS_LIMIT / 2; /* a JIT's code leaves room for a real crash */
  if (survivable_faults_recorded >= (is_new ? limit : FAULTS_ALWAYS_RECORDED)) return false;
  survivable_faults_recorded++;
  return true;
}
