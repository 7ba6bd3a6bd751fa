#pragma once

// An actor that one program starts and another calls.
class Tally {
 public:
  int Add(int n) { return total_ += n; }
  void Reset() { total_ = 0; }

 private:
  int total_ = 0;
};
