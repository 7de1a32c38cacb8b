int parent_of[] = {1, 2, 0};

int depth_of(int node) { return node < 0 ? 0 : 1 + depth_of(parent_of[node]); }
