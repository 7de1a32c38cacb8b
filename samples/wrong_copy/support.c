/* Only the newer version takes a null pointer for "the defaults". */
int configure(const int *options) {
#ifndef OLD
  if (!options) return 0;
#endif
  return *options;
}
