// How a Fourier transform of one length is broken into smaller ones, and the roots of unity that this takes.
#pragma once

#include <list>

#include "kernels/complex_math.h"
#include "kernels/cpu/simd.h"

namespace mg::cpu::inline MG_TARGET {

// exp(-2 pi i k / n), or its conjugate, for 0 <= k < n. Each is a quarter turn times two roots from short tables, so
// it is accurate to the last digit or two of a double, and 1, i, -1 and -i are exact.
class RootsOfUnity {
 public:
  RootsOfUnity(int64_t n, bool is_inverse) : n_(n), is_inverse_(is_inverse) {
    const auto root = [n](int64_t k) {
      const long double angle = std::numbers::pi_v<long double> / 2 * k / n;
      return Complex<double>{double(std::cos(angle)), double(std::sin(angle))};
    };
    for (int64_t k = 0; k < std::min(n, block); ++k) fine_.push_back(root(k));
    for (int64_t k = 0; k < n; k += block) coarse_.push_back(root(k));
  }

  template <class T>
  Complex<T> at(int64_t k) const {
    const int64_t quarters = 4 * k / n_, rest = 4 * k % n_;
    Complex<double> z = coarse_[rest / block] * fine_[rest % block];
    if (quarters & 1) z = {-z.imag, z.real};
    if (quarters & 2) z = -z;
    return {T(z.real), T(is_inverse_ ? z.imag : -z.imag)};
  }

 private:
  static constexpr int64_t block = 1024;

  int64_t n_;
  bool is_inverse_;
  std::vector<Complex<double>> fine_, coarse_;
};

// A transform of radix * m points is `radix` transforms of m points, which m butterflies of `radix` points combine.
template <class T>
struct FourierStage {
  int64_t radix, m;
  std::vector<Complex<T>> roots;     // of the radix
  std::vector<Complex<T>> twiddles;  // [m, radix - 1]: what each butterfly first multiplies its inputs by
};

enum class FourierMethod {
  stages,  // Cooley and Tukey's, for a vector of lines whose length has only small prime factors
  matrix,  // for one long line, laid out as a matrix: transforms of its columns, twiddles, transforms of its rows
  chirp,   // Bluestein's, for any length: a convolution, by transforms of a length that suits the other methods
  halves,  // for a real line of even length: a transform of half as many complex numbers, which is then untangled
  whole,   // for a real line of odd length: as if it were complex
};

template <class T>
struct FourierPlan {
  int64_t n;
  bool is_inverse;
  FourierMethod method;
  std::vector<FourierStage<T>> stages;    // outermost first
  std::list<FourierPlan> parts;           // the transforms that the method calls
  std::vector<Complex<T>> factors;        // the chirp, or what untangles the halves
  std::vector<Complex<T>> filter;         // the spectrum of what the chirp method convolves with
  std::vector<Complex<Vec<T>>> twiddles;  // of the matrix: [groups of columns, rows]

  int64_t bytes() const {
    int64_t numbers = factors.size() + filter.size() + twiddles.size() * lanes<T>, total = sizeof *this;
    for (const FourierStage<T>& stage : stages) numbers += stage.roots.size() + stage.twiddles.size();
    for (const FourierPlan& part : parts) total += part.bytes();
    return total + numbers * sizeof(Complex<T>);
  }
};

inline constexpr int largest_radix = 47;  // a butterfly's cost grows with the square, so beyond this a chirp is quicker

// Radices whose product is n, or none if it has a prime factor that is too large.
inline std::vector<int64_t> radices_of(int64_t n) {
  if (n == 1) return {1};
  std::vector<int64_t> radices;
  for (int twos = __builtin_ctzll(n), taken; twos > 0; twos -= taken, n >>= taken) {
    taken = twos % 3 == 0 ? 3 : std::min(twos, 2);
    radices.push_back(1 << taken);
  }
  for (int64_t prime = 3; prime <= largest_radix; prime += 2)
    for (; n % prime == 0; n /= prime) radices.push_back(prime);
  if (n > 1) radices.clear();
  return radices;
}

// The shortest length of at least n that is a power of two times 1, 3, 5, 9 or 15.
inline int64_t convenient_length(int64_t n) {
  int64_t best = 2 * n;
  for (int64_t length : {1, 3, 5, 9, 15}) {
    while (length < n) length *= 2;
    best = std::min(best, length);
  }
  return best;
}

// The largest divisor of n up to its square root.
inline int64_t middle_divisor(int64_t n) {
  int64_t divisor = int64_t(std::sqrt(double(n)));
  while (n % divisor != 0) --divisor;
  return divisor;
}

}  // namespace mg::cpu::inline MG_TARGET
