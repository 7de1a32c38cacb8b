static int live_modules;

int jit_compile(void) { return ++live_modules; }

void jit_release_module(int module) { live_modules -= module > 0; }
