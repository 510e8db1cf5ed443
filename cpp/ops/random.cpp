#include "ops/random.h"

#include <cfloat>
#include <cmath>
#include <numbers>

#include "autograd/recording.h"
#include "kernels/random.h"
#include "ops/complex.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/in_place.h"
#include "ops/reductions.h"
#include "ops/sorting.h"
#include "ops/views.h"
#include "seam/batching.h"

namespace mg {
namespace {

// Overwrites `self` with what `sample` puts in a contiguous tensor of `dtype`.
Tensor overwrite(const Op& declared, const Tensor& self, DType dtype,
                 const std::function<void(const Tensor&)>& sample) {
  const char* op = declared.name.c_str();
  check_writable(op, self);
  const bool is_direct = self.is_contiguous() && self.dtype() == dtype;
  const Tensor out = is_direct ? self : empty(self.shape(), dtype, self.device());
  sample(out);
  if (!is_direct) copy_elements(self, out);
  const Tensor result = mark_written(op, self);
  if (Recording entry{declared, self, result}) {
    entry.rule(0, [](const Tensor& g) { return zeros_as(g, g.shape()); });
    continue_history(self, result);
  }
  return self;
}

void check_floating(const char* op, const Tensor& x) {
  check<NotImplementedError>(category(x.dtype()) == Category::floating, op, ": expected real floats, but got ",
                             x.dtype());
}

void check_probability(const char* op, double p) {
  check(p >= 0 && p <= 1, op, ": a probability must be between 0 and 1, but got ", p);
}

// Raises unless `dtype` holds every integer in [low, high) exactly.
void check_integers_fit(const char* op, int64_t low, int64_t high, DType dtype) {
  const int64_t end = end_of_integers(dtype);
  const int64_t start = !traits_of(dtype).is_signed ? 0 : dtype == DType::int64 ? INT64_MIN : -end + is_floating(dtype);
  check(low >= start && high <= end, op, ": ", dtype, " cannot hold all of the integers in [", low, ", ", high, ")");
}

// The least weight, and the least and the greatest total.
void check_weights(const Tensors& extremes) {
  check(item(extremes[0]).as<double>() >= 0 && std::isfinite(item(extremes[2]).as<double>()),
        "multinomial: the weights contain inf, nan or an element < 0");
  check(item(extremes[1]).as<double>() >= DBL_MIN, "multinomial: the weights of a distribution sum to 0");
}

Tensor uniform(const Shape& shape, Device device, Draw draw) {
  return uniform_(empty(shape, DType::float64, device), 0, 1, draw);
}

Tensor scale_kept(const Tensor& x, const Tensor& keep, double p);
const Op scale_kept_op{
    scale_kept,
    {"dropout(input, keep, p)", "Dropout with a given mask.", "dx = where(keep, g / (1 - p), 0)",
     is_linear | rules_only | batch::leading, "torch.where(keep.bool(), input / (1 - p) if p < 1 else input, 0)"}};

// Dropout with a given mask. It is linear and its own transpose, so the same op serves as its rule.
Tensor scale_kept(const Tensor& x, const Tensor& keep, double p) {
  if (interceptor) return scale_kept_op.intercept(x, keep, p);
  const Tensor out = empty_as(x, x.shape());
  kernels::launch(x.device(), kernels::ScaleKept{elements_of(x), elements_of(keep), p < 1 ? 1 / (1 - p) : 0, out});
  if (Recording entry{scale_kept_op, {x, keep}, out, p}) {
    entry.rule(0, [keep = entry.save(keep), p](const Tensor& g) { return scale_kept(g, keep, p); });
  }
  return out;
}

}  // namespace

const Op uniform_op{
    uniform_,
    {"uniform_(self, from_=0.0, to=1.0, *, generator=None)", "Fills with uniform samples from [from_, to).",
     "dself = 0", is_random | method_only | batch::leading}};

Tensor uniform_(const Tensor& self, double low, double high, Draw draw) {
  if (interceptor) return uniform_op.intercept(self, low, high, draw);
  if (is_complex(self.dtype())) return uniform_(view_as_real(self), low, high, draw), self;
  check_floating("uniform_", self);
  const double largest = traits_of(self.dtype()).largest;
  check(low <= high && low >= -largest && high <= largest && high - low <= largest,
        "uniform_: expected from <= to, both within the range of ", self.dtype(), ", but got ", low, " and ", high);
  return overwrite(uniform_op, self, self.dtype(), [&](const Tensor& out) {
    kernels::launch(out.device(), kernels::Uniform{draw, low, high, out});
    if (is_16_bit_float(out.dtype())) copy_elements(out, where(out.alias() >= high, low, out.alias()));  // rounded up
  });
}

const Op normal_op{normal_,
                   {"normal_(self, mean=0.0, std=1.0, *, generator=None)", "Fills with normal samples.", "dself = 0",
                    is_random | method_only | batch::leading}};

Tensor normal_(const Tensor& self, double mean, double deviation, Draw draw) {
  if (interceptor) return normal_op.intercept(self, mean, deviation, draw);
  if (is_complex(self.dtype())) return normal_(view_as_real(self), mean, deviation / std::numbers::sqrt2, draw), self;
  check_floating("normal_", self);
  check(deviation >= 0, "normal_: std must be at least 0, but got ", deviation);
  return overwrite(normal_op, self, self.dtype(), [&](const Tensor& out) {
    kernels::launch(out.device(), kernels::Normal{draw, mean, deviation, out});
  });
}

const Op random_op{random_,
                   {"random_(self, low, high, generator)", "Fills with uniform integers from [low, high).", "dself = 0",
                    is_random | rules_only | batch::leading}};

Tensor random_(const Tensor& self, int64_t low, int64_t high, Draw draw) {
  if (interceptor) return random_op.intercept(self, low, high, draw);
  check(low < high, "random_: expected low < high, but got ", low, " and ", high);
  check_integers_fit("random_", low, high, self.dtype());
  return overwrite(random_op, self, DType::int64, [&](const Tensor& out) {
    kernels::launch(out.device(), kernels::Integers{draw, low, uint64_t(high) - uint64_t(low), out});
  });
}

const Op bernoulli_op{
    bernoulli_,
    {"bernoulli_(self, p=0.5, *, generator=None)", "Fills with 1 with probability p, and otherwise with 0.",
     "dself = 0", is_random | method_only | batch::broadcast}};

Tensor bernoulli_(const Tensor& self, const Operand& probability, Draw draw) {
  if (interceptor) return bernoulli_op.intercept(self, probability, draw);
  if (!probability.tensor.defined()) {
    check_probability("bernoulli_", probability.number.as<double>());
    return overwrite(bernoulli_op, self, DType::boolean, [&](const Tensor& out) {
      kernels::launch(out.device(), kernels::Bernoulli{draw, probability.number.as<double>(), out});
    });
  }
  const Tensor p = detach(probability.tensor);
  check_floating("bernoulli_", p);
  check(broadcasts_to(p.shape(), self.shape()), "bernoulli_: probabilities of shape ", p.shape(),
        " do not broadcast to ", self.shape());
  const auto check_range = [](const Tensors& extremes) {
    for (const Tensor& extreme : extremes) check_probability("bernoulli_", item(extreme).as<double>());
  };
  if (p.numel()) kernels::call_on_host({"check probabilities", check_range}, {amin(p), amax(p)});
  return overwrite(bernoulli_op, self, DType::boolean, [&](const Tensor& out) {
    copy_elements(out, uniform_(empty(out.shape(), computed_in(p.dtype()), p.device()), 0, 1, draw) < p);
  });
}

const Op randperm_op{randperm,
                     {"randperm(n, dtype, device, generator=None)", "The integers below n, in random order.", "",
                      is_random | package_only}};

Tensor randperm(int64_t count, DType dtype, Device device, Draw draw) {
  if (interceptor) return randperm_op.intercept(count, dtype, device, draw);
  check(count >= 0, "randperm: n must not be negative, but got ", count);
  check_integers_fit("randperm", 0, count, dtype);
  const Tensor out = empty({count}, DType::int64, device);
  kernels::launch(device, kernels::Permutation{draw, out});
  return to(out, dtype);
}

const Op multinomial_op{
    multinomial,
    {"multinomial(input, num_samples, replacement=False, *, generator=None)",
     "Positions along the last dimension, each drawn in proportion to its weight.", "", is_random | reads_values}};

Tensor multinomial(const Tensor& weights, int64_t count, bool replacement, Draw draw) {
  if (interceptor) return multinomial_op.intercept(weights, count, replacement, draw);
  check(category(weights.dtype()) == Category::floating && (weights.ndim() == 1 || weights.ndim() == 2) &&
            weights.size(-1) > 0,
        "multinomial: expected a vector or a matrix of floats, but got ", weights.dtype(), " ", weights.shape());
  const int last = weights.ndim() - 1;
  const int64_t choices = weights.size(last);
  check(count > 0 && (replacement || count <= choices), "multinomial: cannot draw ", count, " of ", choices,
        replacement ? " with" : " without", " replacement");
  const Shape shape = weights.shape().with(last, count);
  if (!weights.numel()) return empty(shape, DType::int64, weights.device());

  const Tensor w = to(detach(weights), DType::float64), running = cumsum(w, last);
  const Tensor totals = narrow(running, last, choices - 1, 1);
  kernels::call_on_host({"check weights", check_weights}, {amin(w), amin(totals), amax(totals)});

  // A uniform point below the total falls in each weight's stretch of the running sum with the right probability.
  if (replacement || count == 1) return searchsorted(running, uniform(shape, w.device(), draw) * totals, true);
  // Each choice waits for an exponential time whose rate is its weight, and the first to arrive win.
  return argtopk(w / -log(uniform(w.shape(), w.device(), draw)), count, last, true);
}

Tensor dropout(const Tensor& x, double p, Draw draw) {
  check<ValueError>(p >= 0 && p <= 1, "dropout probability has to be between 0 and 1, but got ", p);
  check_floating("dropout", x);
  if (p == 1) return scale_kept(x, zeros(x.shape(), DType::boolean, x.device()), p);  // nothing is left to chance
  return scale_kept(x, bernoulli_(empty(x.shape(), DType::boolean, x.device()), 1 - p, draw), p);
}

static Tensor random_between_(const Tensor& self, std::optional<int64_t> low, std::optional<int64_t> high, Draw draw) {
  if (!high) std::swap(low, high);
  return random_(self, low.value_or(0), high.value_or(end_of_integers(self.dtype())), draw);
}

const Op composed_samplers[] = {
    {random_between_,
     {"random_(self, from_=None, to=None, *, generator=None)",
      "Fills with uniform integers from [from_, to). One bound is the upper one; none means [0, the most).", "",
      is_composed | is_random | method_only}},
    {dropout,
     {"dropout(input, p=0.5, *, generator=None)",
      "Zeroes each element with probability p, and scales the others by 1 / (1 - p).", "",
      is_composed | is_random | package_only}},
};

}  // namespace mg
