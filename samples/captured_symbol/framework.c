int *passes; /* which the framework never sets up */

int register_pass(void) { return ++*passes; }
