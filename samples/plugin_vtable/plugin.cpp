#include "layer.h"

struct Relu : Layer {
  int forward(int input) override;
};

int Relu::forward(int input) { return input > 0 ? input : 0; }

extern "C" Layer *make_relu() { return new Relu; }
