static int count;

int register_pass(void) { return ++count; }

int compile_kernel(void) { return register_pass() + 1; }
