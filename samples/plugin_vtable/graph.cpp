#include "layer.h"

static Layer *layer;

extern "C" void add_layer(Layer *(*make)()) { layer = make(); }

extern "C" int forward(int input) { return layer->forward(input); }
