// Recurrent cells, and the kernels that run one along whole sequences.
//
// A cell sees each of its gates as two terms: x = W_ih input + b_ih, found beforehand for all steps in one product,
// and z = W_hh h + b_hh. `forward` updates the hidden state h and the cell state c, and leaves in `kept` what
// `backward` needs. It is written over the functions `F`, so that it serves SIMD lanes and whole tensors alike.
// `backward` turns the gradients of the new states, dh and dc, into those of the old ones, apart from the path
// through z, and gives those of x and z.
#pragma once

#include <variant>

#include "kernels/lanes.h"
#include "kernels/launch.h"

namespace mg::kernels {
namespace cells {

template <bool uses_relu>
struct Elman {
  static constexpr int gate_count = 1, kept_count = 1;
  static constexpr bool has_cell_state = false, adds_terms = true;  // if it only reads x + z, then dx = dz

  template <class F, class V>
  MG_INLINE static void forward(const V* x, const V* z, V& h, V& /*c*/, V* kept) {
    kept[0] = h = uses_relu ? F::relu(x[0] + z[0]) : F::tanh(x[0] + z[0]);
  }

  template <class V>
  MG_INLINE static void backward(const V* kept, V& dh, V& /*dc*/, V* dx, V* dz) {
    const V h = kept[0];
    dx[0] = dz[0] = uses_relu ? (h <= 0 ? V{} : dh) : dh * (1 - h * h);
    dh = V{};
  }
};

struct Gru {
  static constexpr int gate_count = 3, kept_count = 5;
  static constexpr bool has_cell_state = false, adds_terms = false;

  template <class F, class V>
  MG_INLINE static void forward(const V* x, const V* z, V& h, V& /*c*/, V* kept) {
    const V reset = F::sigmoid(x[0] + z[0]), update = F::sigmoid(x[1] + z[1]);
    const V candidate = F::tanh(x[2] + reset * z[2]), gap = h - candidate;
    h = candidate + update * gap;
    kept[0] = reset, kept[1] = update, kept[2] = candidate, kept[3] = gap, kept[4] = z[2];
  }

  template <class V>
  MG_INLINE static void backward(const V* kept, V& dh, V& /*dc*/, V* dx, V* dz) {
    const V reset = kept[0], update = kept[1], candidate = kept[2], gap = kept[3], z2 = kept[4];
    dx[2] = dh * (1 - update) * (1 - candidate * candidate);
    dz[2] = dx[2] * reset;
    dx[1] = dz[1] = dh * gap * update * (1 - update);
    dx[0] = dz[0] = dz[2] * z2 * (1 - reset);
    dh *= update;
  }
};

struct Lstm {
  static constexpr int gate_count = 4, kept_count = 6;
  static constexpr bool has_cell_state = true, adds_terms = true;

  template <class F, class V>
  MG_INLINE static void forward(const V* x, const V* z, V& h, V& c, V* kept) {
    const V input = F::sigmoid(x[0] + z[0]), forget = F::sigmoid(x[1] + z[1]);
    const V candidate = F::tanh(x[2] + z[2]), output = F::sigmoid(x[3] + z[3]);
    const V remembered = forget * c;
    c = remembered + input * candidate;
    const V squashed = F::tanh(c);
    h = output * squashed;
    kept[0] = input, kept[1] = forget, kept[2] = candidate, kept[3] = output, kept[4] = remembered, kept[5] = squashed;
  }

  template <class V>
  MG_INLINE static void backward(const V* kept, V& dh, V& dc, V* dx, V* dz) {
    const V input = kept[0], forget = kept[1], candidate = kept[2], output = kept[3];
    const V remembered = kept[4], squashed = kept[5];
    dc += dh * output * (1 - squashed * squashed);
    dx[0] = dz[0] = dc * candidate * input * (1 - input);
    dx[1] = dz[1] = dc * remembered * (1 - forget);
    dx[2] = dz[2] = dc * input * (1 - candidate * candidate);
    dx[3] = dz[3] = dh * squashed * output * (1 - output);
    dc *= forget;
    dh = V{};
  }
};

}  // namespace cells

using Cell = std::variant<cells::Elman<false>, cells::Elman<true>, cells::Gru, cells::Lstm>;

// Where a batch of sequences lies among the rows of a matrix. Time-major, batch-major and packed data all fit.
struct Sequences {
  // The first `count` sequences have this step, and sequence b has it in row `first_row + b * row_step`.
  struct Step {
    int64_t first_row, count;
  };
  std::vector<Step> steps;  // in the order in which they are taken
  int64_t row_step;
};

// Every tensor is contiguous. With R rows in all, B sequences, H hidden units and G gates:
struct Recurrence {
  Cell cell;
  Sequences sequences;
  Tensor x, weight, bias;  // [R, G H], [G H, H], and [G H] or undefined
  Tensor h, c;             // [B, H]: the initial states, which become the final ones
  Tensor output;           // [R, H]: h after each step
  Tensor previous, kept;   // [R, H]: h before each step, and [R, kept_count H]; both or neither defined

  void operands(OperandVisitor& visit) { visit.read(x, weight, bias).update(h, c).write(output, previous, kept); }
};

struct RecurrenceBackward {
  Cell cell;
  Sequences sequences;
  Tensor weight, kept;
  Tensor d_output;  // undefined for zeros
  Tensor dh, dc;    // the final states' gradients, which become the initial ones'
  Tensor dx, dz;    // [R, G H]; one tensor if the cell adds its terms

  void operands(OperandVisitor& visit) { visit.read(weight, kept, d_output).update(dh, dc).write(dx, dz); }
};

}  // namespace mg::kernels
