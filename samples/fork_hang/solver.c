double solve(int steps) {
  double sum = 0;
#pragma omp parallel for reduction(+ : sum)
  for (int step = 1; step <= steps; step++) sum += 1.0 / step;
  return sum;
}
