int support_level(void);

int predict(void) { return support_level(); }
