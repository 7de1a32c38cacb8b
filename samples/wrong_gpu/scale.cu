__global__ void scale(float *cells) { cells[threadIdx.x] *= 2; }

extern "C" int launch() {
  float *cells;
  cudaMallocManaged(&cells, sizeof *cells);
  scale<<<1, 1>>>(cells);
  return cudaGetLastError();
}
