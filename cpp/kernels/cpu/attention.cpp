// Attention works on one head and one block of queries at a time, whose weights stay in cache. They are held
// transposed, as [keys, queries], so that each lane follows one query and the softmax never has to sum across lanes.
// The backward pass computes them again rather than keep them.
#include "kernels/attention.h"

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/lines.h"
#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/transpose.h"
#include "kernels/math.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

constexpr int max_block = 64;

// One head's matrix within a tensor. An undefined tensor gives null.
template <class T>
struct Rows {
  Rows(const Tensor& x, int64_t head) : data(x.data<T>()) {
    if (!data) return;
    stride = x.stride(-2);
    for (int d = x.ndim() - 3; d >= 0; head /= x.size(d--)) data += head % x.size(d) * x.stride(d);
  }

  T* operator[](int64_t row) const { return data + row * stride; }
  Matrix<T> from(int64_t row) const { return {(*this)[row], stride}; }

  T* data;
  int64_t stride = 0;
};

struct Sizes {
  Sizes(const kernels::AttentionInputs& inputs, int lanes)
      : queries(inputs.query.size(-2)),
        keys(inputs.key.size(-2)),
        depth(inputs.query.size(-1)),
        value_depth(inputs.value.size(-1)),
        heads(inputs.query.numel() / (queries * depth)) {
    // Wide blocks make for faster products, but narrow ones skip more of what a causal mask hides.
    const int64_t wanted = inputs.is_causal ? std::clamp<int64_t>(queries / 128 * 16, 16, max_block) : max_block;
    block = std::min(wanted, round_up(queries, lanes));
  }

  // The work for one head, in elements of cheap arithmetic.
  int64_t cost() const { return round_up(queries, block) * keys * (4 + (depth + value_depth) / 8); }

  int64_t queries, keys, depth, value_depth, heads, block;
};

// The weights of one block of queries.
template <class T>
class Weights {
 public:
  Weights(const kernels::AttentionInputs& inputs, const Sizes& sizes)
      : inputs_(inputs),
        sizes_(sizes),
        transposed_(std::max(sizes.depth, sizes.value_depth) * sizes.block),
        exponentials_(sizes.keys * sizes.block) {}

  // The weight of key j for query `first + i` becomes data()[j * width + i] * shares[i].
  void compute(const Rows<T>& query, const Rows<T>& key, const Rows<T>& mask, int64_t first) {
    count = std::min(sizes_.block, sizes_.queries - first), width = round_up(count, lanes<T>);
    keys = inputs_.is_causal ? std::min(sizes_.keys, first + count) : sizes_.keys;
    multiply(key, query, first, sizes_.depth, inputs_.scale, data());
    for (int64_t i = 0; i < width; i += lanes<T>) {
      T* const scores = data() + i;
      if (mask.data) add_mask(scores, mask, first + i);
      for (int64_t j = first + i + 1; inputs_.is_causal && j < keys; ++j) {
        const Mask<T> comes_before_key = first_lanes<T>(j - (first + i));
        store(scores + j * width, comes_before_key ? -infinity<T> : load(scores + j * width));
      }
      store(shares + i, exponentiate(scores));
    }
  }

  // out[keys, width] = factor * per_key[keys, depth] per_query[first : first + count, depth]^T, padded with zeros.
  void multiply(const Rows<T>& per_key, const Rows<T>& per_query, int64_t first, int64_t depth, T factor,
                T* out) const {
    T* const packed = transposed_.data();
    if (count < width) std::fill_n(packed, depth * width, T(0));
    copy_transposed(count, depth, per_query[first], per_query.stride, packed, width);
    for (int64_t i = 0; factor != 1 && i < depth * width; i += lanes<T>) store(packed + i, load(packed + i) * factor);
    gemm<T>(keys, width, depth, per_key.from(0), {packed, width}, out, width);
  }

  T* data() const { return exponentials_.data(); }
  Columns<T> columns() const { return {keys, width, lanes<T>}; }

  int64_t count = 0, width = 0, keys = 0;  // queries, the same in whole vectors, and the keys that any of them sees
  T shares[max_block];

 private:
  void add_mask(T* scores, const Rows<T>& mask, int64_t first) const {
    const Piece<T> queries{first, std::min<int64_t>(lanes<T>, sizes_.queries - first)};
    const bool is_shared = inputs_.mask.stride(-1) == 0;
    for (int64_t j = 0; j < keys; ++j)
      store(scores + j * width, load(scores + j * width) + (is_shared ? broadcast(*mask[j]) : queries.load(mask[j])));
  }

  // Returns one over each column's sum, or zero for a column that is all -infinity.
  [[gnu::flatten]] Vec<T> exponentiate(T* scores) const {
    const Vec<T> peak = larger(columns().max(scores), broadcast(std::numeric_limits<T>::lowest()));
    const Vec<T> total = columns().sum([&](Piece<T> at) {
      const Vec<T> term = math::flushed_decay(at.load(scores) - peak);
      at.store(scores, term);
      return term;
    });
    return total == 0 ? 0 : 1 / total;
  }

  const kernels::AttentionInputs& inputs_;
  const Sizes& sizes_;
  Scratch<T> transposed_, exponentials_;
};

template <class T>
void attention(const kernels::Attention& kernel) {
  const kernels::AttentionInputs& inputs = kernel.inputs;
  const Sizes sizes(inputs, lanes<T>);
  const int64_t blocks = ceil_div(sizes.queries, sizes.block);
  parallel_for(sizes.heads * blocks, grain_for(sizes.cost() / blocks), [&](int64_t begin, int64_t end) {
    Weights<T> weights(inputs, sizes);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t head = task / blocks, first = task % blocks * sizes.block;
      const Rows<T> value(inputs.value, head), out(kernel.out, head);
      weights.compute({inputs.query, head}, {inputs.key, head}, {inputs.mask, head}, first);
      gemm<T>(weights.count, sizes.value_depth, weights.keys, {weights.data(), 1, weights.width}, value.from(0),
              out[first], out.stride);
      for (int64_t i = 0; i < weights.count; ++i)
        Row<T>{sizes.value_depth}.each(
            [row = out[first + i], share = weights.shares[i]](Piece<T> at) { at.store(row, at.load(row) * share); });
    }
  });
}

// Turns the weights' gradient into that of query key^T, and multiplies the shares into the weights.
template <class T>
[[gnu::flatten]] void differentiate_softmax(const Weights<T>& weights, T scale, T* gradient) {
  const Columns<T> columns = weights.columns();
  for (int64_t i = 0; i < weights.width; i += lanes<T>) {
    T *const p = weights.data() + i, *const g = gradient + i;
    const Vec<T> share = load(weights.shares + i);
    const Vec<T> mean = share * columns.sum([&](Piece<T> at) { return at.load(p) * at.load(g); });
    columns.each([&](Piece<T> at) {
      const Vec<T> weight = at.load(p) * share;
      at.store(p, weight);
      at.store(g, weight * scale * (at.load(g) - mean));
    });
  }
}

template <class T>
void attention_backward(const kernels::AttentionBackward& kernel) {
  const kernels::AttentionInputs& inputs = kernel.inputs;
  const Sizes sizes(inputs, lanes<T>);
  parallel_for(sizes.heads, grain_for(2 * sizes.cost()), [&](int64_t begin, int64_t end) {
    Weights<T> weights(inputs, sizes);
    const Scratch<T> grad_scores(sizes.keys * sizes.block);
    for (int64_t head = begin; head < end; ++head) {
      const Rows<T> query(inputs.query, head), key(inputs.key, head), value(inputs.value, head),
          mask(inputs.mask, head);
      const Rows<T> grad(kernel.grad, head), grad_query(kernel.grad_query, head), grad_key(kernel.grad_key, head);
      const Rows<T> grad_value(kernel.grad_value, head);

      // The last block sees the most keys. It writes their gradients, and the earlier blocks add to them.
      const int64_t last = (sizes.queries - 1) / sizes.block * sizes.block;
      for (int64_t first = last; first >= 0; first -= sizes.block) {
        weights.compute(query, key, mask, first);
        weights.multiply(value, grad, first, sizes.value_depth, 1, grad_scores.data());
        differentiate_softmax<T>(weights, inputs.scale, grad_scores.data());

        const auto add_per_key = [&](const Rows<T>& total, const T* factors, const Rows<T>& per_query, int64_t depth) {
          if (!total.data) return;
          gemm<T>(weights.keys, depth, weights.count, {factors, weights.width}, per_query.from(first), total.data,
                  total.stride, first == last ? Matrix<T>{} : total.from(0));
          for (int64_t j = weights.keys; first == last && j < sizes.keys; ++j) std::fill_n(total[j], depth, T(0));
        };
        add_per_key(grad_value, weights.data(), grad, sizes.value_depth);
        add_per_key(grad_key, grad_scores.data(), query, sizes.depth);
        if (grad_query.data)
          gemm<T>(weights.count, sizes.depth, weights.keys, {grad_scores.data(), 1, weights.width}, key.from(0),
                  grad_query[first], grad_query.stride);
      }
    }
  });
}

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

namespace mg::kernels {

template <>
void run<cpu::target>(const Attention& kernel) {
  with_float_type(kernel.out.dtype(), [&]<class T>(T) { cpu::attention<T>(kernel); });
}

template <>
void run<cpu::target>(const AttentionBackward& kernel) {
  with_float_type(kernel.grad.dtype(), [&]<class T>(T) { cpu::attention_backward<T>(kernel); });
}

}  // namespace mg::kernels
