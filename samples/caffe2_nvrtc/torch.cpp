struct KernelCache {
  int module;
  void (*unload)(int);
  ~KernelCache();
};

KernelCache::~KernelCache() {
  if (unload) unload(module);
}

static KernelCache kernel_cache;

extern "C" __declspec(dllexport) void cache_kernel(int module, void (*unload)(int)) {
  kernel_cache.module = module;
  kernel_cache.unload = unload;
}
