int configure(const int *options);

int set_up(const int *options) { return configure(options) + 1; }
