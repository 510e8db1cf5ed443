// Elementwise work in float32 as a small program, which each thread runs on four neighbouring elements. One op is a
// program of one instruction, and a replay's chain is a longer one.
#pragma once

#include <optional>

#include "kernels/chain.h"
#include "kernels/cuda/strided.cuh"

namespace mg::cuda {

struct Program {
  static constexpr int width = 4, most_arrays = 14, most_instructions = 32, most_slots = 16, most_dims = 4;
  using Lanes = Pack<float, width>;

  struct Array {
    enum Kind : uint8_t {
      number,
      packed,    // float32, with each thread's four elements side by side and aligned
      repeated,  // float32, with the same element for all four
      scattered,
    };
    void* data;
    Radix sizes[most_dims - 1];  // from the innermost out; the outermost is not needed
    int strides[most_dims];
    float value;
    Kind kind;
    DType dtype;
    uint8_t ndim;

    __device__ int offset_of(int position) const {
      int offset = 0;
#pragma unroll 1
      for (int d = 0; d + 1 < ndim; ++d) offset += pop_digit(position, sizes[d]) * strides[d];
      return offset + position * strides[ndim - 1];
    }

    __device__ Lanes load(int first, int count) const {
      const float* floats = static_cast<const float*>(data);
      if (kind == packed) return *reinterpret_cast<const Lanes*>(floats + offset_of(first));
      const float one = kind == repeated ? floats[offset_of(first)] : value;
      Lanes lanes{{one, one, one, one}};
#pragma unroll
      for (int i = 0; i < width; ++i)
        if (kind == scattered && first + i < count) lanes[i] = load_as<float>(data, dtype, offset_of(first + i));
      return lanes;
    }

    // An array that is written is contiguous.
    __device__ void store(int first, int count, Lanes lanes) const {
      if (kind == packed) return void(*reinterpret_cast<Lanes*>(static_cast<float*>(data) + first) = lanes);
#pragma unroll
      for (int i = 0; i < width; ++i)
        if (first + i < count) store_as(data, dtype, first + i, lanes[i]);
    }
  };

  struct Operand {
    enum Kind : uint8_t { absent, last_result, slot, array } kind;
    uint8_t index;
  };

  struct Instruction {
    int op;
    Operand inputs[kernels::max_operands], out;
  };

  int count, length;
  Instruction instructions[most_instructions];
  Array arrays[most_arrays];
};

// Nothing if the work is in another dtype, or beyond a program's limits.
std::optional<Program> program_for(const kernels::Map& job);
std::optional<Program> program_for(const kernels::Chain& job);

void run_link_by_link(const kernels::Chain& job);

template <class Arithmetic>
struct RunProgram : Program {
  static constexpr int threads = block_size, resident_blocks = 4;

  __device__ void operator()(int block) const {
    const int first = (block * threads + threadIdx.x) * width;
    if (first >= count) return;
    Lanes slots[most_slots], result{};
#pragma unroll 1
    for (int step = 0; step < length; ++step) {
      const Instruction& instruction = instructions[step];
      Lanes inputs[kernels::max_operands];
#pragma unroll
      for (int k = 0; k < kernels::max_operands; ++k) {
        const Operand x = instruction.inputs[k];
        inputs[k] = x.kind == Operand::array  ? arrays[x.index].load(first, count)
                    : x.kind == Operand::slot ? slots[x.index]
                                              : result;
      }
      result = Arithmetic::apply(instruction.op, inputs);
      if (instruction.out.kind == Operand::array) arrays[instruction.out.index].store(first, count, result);
      if (instruction.out.kind == Operand::slot) slots[instruction.out.index] = result;
    }
  }
};

template <class Arithmetic>
void run_program(const Program& program) {
  for_each_block(ceil_div(program.count, block_size * Program::width), RunProgram<Arithmetic>{program});
}

}  // namespace mg::cuda
