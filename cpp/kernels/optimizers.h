// The optimizers' arithmetic, and the one kernel that applies it to a list of parameters.
//
// A rule moves one element `p` of a parameter, given its gradient `g` and its `moments`: the running values that the
// optimizer keeps for it. minigrad/optim owns that state and works out the numbers that depend on the step.
#pragma once

#include <variant>

#include "kernels/launch.h"
#include "kernels/math.h"

namespace mg::kernels {

inline constexpr int max_moments = 3;

namespace rules {

// Keeps the share `decay` of a running average.
template <class V>
MG_INLINE V average(V old, V value, double decay) {
  return old + (value - old) * math::Lane<V>(1 - decay);
}

// The same for squares, which may overflow: an infinite average stays infinite instead of turning NaN.
template <class V>
MG_INLINE V average_square(V old, V value, double decay) {
  return old * math::Lane<V>(decay) + value * math::Lane<V>(1 - decay) * value;
}

struct Sgd {
  static constexpr int moment_count = 1;
  double lr, momentum, dampening;
  bool nesterov;

  template <class V, class T = math::Lane<V>>
  MG_INLINE void operator()(V& p, V g, V (&moments)[moment_count]) const {
    auto& [velocity] = moments;
    if (momentum != 0) {
      velocity = T(momentum) * velocity + T(1 - dampening) * g;
      g = nesterov ? g + T(momentum) * velocity : velocity;
    }
    p -= T(lr) * g;
  }
};

struct Adagrad {
  static constexpr int moment_count = 1;
  double lr, eps;

  template <class V, class T = math::Lane<V>>
  MG_INLINE void operator()(V& p, V g, V (&moments)[moment_count]) const {
    auto& [sum] = moments;
    sum += g * g;
    p -= T(lr) * g / (math::sqrt(sum) + T(eps));
  }
};

struct RmsProp {
  static constexpr int moment_count = 3;
  double lr, alpha, eps, momentum;
  bool centered;

  template <class V, class T = math::Lane<V>>
  MG_INLINE void operator()(V& p, V g, V (&moments)[moment_count]) const {
    auto& [square, velocity, mean] = moments;
    square = average_square(square, g, alpha);
    if (centered) mean = average(mean, g, alpha);
    V change = g / (math::sqrt(square - mean * mean) + T(eps));
    if (momentum != 0) change = velocity = T(momentum) * velocity + change;
    p -= T(lr) * change;
  }
};

struct Adadelta {
  static constexpr int moment_count = 2;
  double lr, rho, eps;

  template <class V, class T = math::Lane<V>>
  MG_INLINE void operator()(V& p, V g, V (&moments)[moment_count]) const {
    auto& [square, change_square] = moments;
    square = average_square(square, g, rho);
    const V change = math::sqrt((change_square + T(eps)) / (square + T(eps))) * g;
    change_square = average_square(change_square, change, rho);
    p -= T(lr) * change;
  }
};

// Adam and AdamW move along the mean alone; NAdam also moves along the gradient.
struct Adam {
  static constexpr int moment_count = 3;
  double mean_rate, gradient_rate, beta1, beta2, root_scale, eps;
  bool amsgrad;

  template <class V, class T = math::Lane<V>>
  MG_INLINE void operator()(V& p, V g, V (&moments)[moment_count]) const {
    auto& [mean, square, largest_square] = moments;
    mean = average(mean, g, beta1);
    square = average_square(square, g, beta2);
    if (amsgrad) largest_square = math::maximum(largest_square, square);
    const V root = math::sqrt(amsgrad ? largest_square : square);
    p -= (T(mean_rate) * mean + T(gradient_rate) * g) / (root * T(root_scale) + T(eps));
  }
};

struct Adamax {
  static constexpr int moment_count = 2;
  double lr, beta1, beta2, eps;

  template <class V, class T = math::Lane<V>>
  MG_INLINE void operator()(V& p, V g, V (&moments)[moment_count]) const {
    auto& [mean, norm] = moments;
    mean = average(mean, g, beta1);
    norm = math::maximum(T(beta2) * norm, math::abs(g) + T(eps));
    p -= T(lr) * mean / norm;
  }
};

}  // namespace rules

using OptimizerRule =
    std::variant<rules::Sgd, rules::Adagrad, rules::RmsProp, rules::Adadelta, rules::Adam, rules::Adamax>;

// What all optimizers do before their rule. Weight decay either joins the gradient or shrinks the parameter.
struct Objective {
  bool maximize;
  double weight_decay, shrinkage;

  template <class V, class T = math::Lane<V>>
  MG_INLINE void operator()(V& p, V& g) const {
    if (maximize) g = -g;
    if (weight_decay != 0) g += T(weight_decay) * p;
    if (shrinkage != 0) p *= T(1 - shrinkage);
  }
};

struct OptimizerPointers {
  void *parameter, *gradient, *moments[max_moments];
};

// Arrays of `count` elements in the same order. An undefined moment reads as zero and is not stored.
struct OptimizerArrays {
  DType dtype;
  int64_t count;
  Tensor parameter, gradient, moments[max_moments];

  OptimizerPointers pointers() const {
    return {parameter.data(), gradient.data(), {moments[0].data(), moments[1].data(), moments[2].data()}};
  }
};

// Moments that turn subnormal are stored as zero: a dead unit's decay there, and some processors then crawl.
struct OptimizerStep {
  Objective objective;
  OptimizerRule rule;
  std::vector<OptimizerArrays> parameters;  // no two overlap

  void operands(OperandVisitor& visit) {
    for (OptimizerArrays& p : parameters)
      visit.read(p.gradient).update(p.parameter, p.moments[0], p.moments[1], p.moments[2]);
  }
  bool needs_widening() const { return false; }  // the op sees to that
};

// Adds one to each of these single numbers on the CPU.
struct CountSteps {
  Tensors counts;

  void operands(OperandVisitor& visit) {
    for (Tensor& count : counts) visit.update(count);
  }
};

}  // namespace mg::kernels
