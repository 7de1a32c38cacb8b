struct KernelCache {
  int module;
  void (*release)(int);
  ~KernelCache();
};

KernelCache::~KernelCache() {
  if (release) release(module);
}

static KernelCache kernel_cache;

extern "C" void cache_kernel(int module, void (*release)(int)) {
  kernel_cache.module = module;
  kernel_cache.release = release;
}
