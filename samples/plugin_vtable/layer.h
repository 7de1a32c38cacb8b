struct Layer {
  virtual int forward(int input) = 0;
};
