int support_level(void) { return 2; }
