int parallel(void) {
  int threads = 0;
#pragma omp parallel reduction(+ : threads)
  threads++;
  return threads;
}
