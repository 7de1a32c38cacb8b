int configure(const int *options);

int predict(void) { return configure(0) + 1; }
