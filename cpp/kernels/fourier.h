// The discrete Fourier transform along one dimension.
#pragma once

#include "kernels/launch.h"

namespace mg::kernels {

// out[k] = scale * the sum of in[j] exp(-2 pi i j k / n), or of exp(+...) if `is_inverse`, along the middle of
// contiguous tensors [outer, n, inner].
//
// The real side of a real transform is its signal, and its spectrum holds only the first n / 2 + 1 frequencies. Those
// that have a mirror image among the others count twice if `counts_mirrors`. Such a transform needs `inner` to be 1.
struct Fourier {
  int64_t outer, n, inner;
  bool is_inverse, is_real, counts_mirrors;
  double scale;
  Tensor in, out;

  void operands(OperandVisitor& visit) { visit.read(in).write(out); }
  bool needs_widening() const { return false; }
};

}  // namespace mg::kernels
