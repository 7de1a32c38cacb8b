static int live_modules;

__declspec(dllexport) int nvrtc_compile(void) { return ++live_modules; }

__declspec(dllexport) void nvrtc_unload_module(int module) { live_modules -= module > 0; }
