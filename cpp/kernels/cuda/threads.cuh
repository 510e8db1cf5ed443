// The ways in which kernels spread work over the GPU: a thread for each item, a team of threads for each item, and a
// reduction for each item. Launch sizes depend on shapes alone and nothing is atomic, so results repeat.
#pragma once

#include <cstring>
#include <limits>

#include "kernels/cuda/radix.cuh"
#include "kernels/cuda/runtime.cuh"
#include "kernels/lanes.h"

namespace mg::cuda {

inline constexpr int warp_size = 32, block_size = 256, warps_per_block = block_size / warp_size;
inline constexpr int64_t most_blocks = 1 << 16;  // beyond this, each block loops

// How many blocks keep a large GPU busy. It is a constant, so that the order of a sum is the same on every device.
inline constexpr int64_t enough_blocks = 256;

template <class Body>
void start(void (*kernel)(int64_t, Body), int64_t blocks, int threads, int64_t count, const Body& body) {
  static_assert(sizeof(count) + sizeof(Body) <= 4096, "a kernel's arguments are limited to 4 KiB");
#ifndef __CUDACC__
  stand_in::declare(kernel);
#endif
  void* arguments[] = {&count, const_cast<Body*>(&body)};
  if (blocks > 0) queue({reinterpret_cast<void*>(kernel), blocks, threads, arguments});
}

// A kernel may be started while the one before it still runs, which hides the time that starting takes. It must call
// this before it touches memory.
__device__ inline void wait_for_earlier_kernels() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

template <class Body>
__global__ void __launch_bounds__(block_size) each_item(int64_t count, const __grid_constant__ Body body) {
  wait_for_earlier_kernels();
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += step) body(i);
}

// Calls `body(i)` for each i in [0, count).
template <class Body>
void for_each(int64_t count, const Body& body) {
  start(each_item<Body>, std::min(ceil_div(count, block_size), most_blocks),
        count <= warp_size ? warp_size : block_size, count, body);
}

template <class Body>
__global__ void __launch_bounds__(Body::threads, Body::resident_blocks)
    each_block(int64_t, const __grid_constant__ Body body) {
  wait_for_earlier_kernels();
  body(int(blockIdx.x));
}

// Calls `body(i)` on every thread of block i, for a kernel that arranges its threads itself. The body says how many
// `threads` it has, and for how many `resident_blocks` a multiprocessor's registers must suffice.
template <class Body>
void for_each_block(int64_t count, const Body& body) {
  start(each_block<Body>, count, Body::threads, count, body);
}

// Neighbouring values that one instruction loads or stores.
template <class T, int count>
struct alignas(sizeof(T) * count < 16 ? sizeof(T) * count : 16) Pack {
  T values[count];

  MG_INLINE T& operator[](int i) { return values[i]; }
  MG_INLINE const T& operator[](int i) const { return values[i]; }
};

// The value of the thread whose lane differs from this one's in the bits of `distance`.
template <class T>
__device__ T exchange(T value, int distance) {
  uint32_t words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
  for (uint32_t& word : words) word = __shfl_xor_sync(0xFFFFFFFFu, word, distance);
  memcpy(&value, words, sizeof(T));
  return value;
}

// Combines the values of each run of `lanes` threads in their order, and gives all of them the result.
template <int lanes, class T, class Combine>
__device__ T fold_lanes(T value, Combine combine) {
#pragma unroll
  for (int distance = 1; distance < lanes; distance *= 2) {
    const T other = exchange(value, distance);
    const bool is_later = threadIdx.x & distance;
    value = combine(is_later ? other : value, is_later ? value : other);
  }
  return value;
}

struct Plus {
  template <class T>
  __device__ T operator()(const T& a, const T& b) const {
    return a + b;
  }
};

// Several sums that are taken together.
template <class T, int count>
struct Sums {
  T values[count];

  __device__ Sums operator+(Sums other) const {
    for (int i = 0; i < count; ++i) other.values[i] += values[i];
    return other;
  }
};

// The threads of one block, a whole number of warps, working on one item.
struct Team {
  __device__ int rank() const { return threadIdx.x; }
  __device__ int size() const { return blockDim.x; }

  // Combines every thread's value, in the order of their ranks, and gives all of them the result.
  template <class T, class Combine>
  __device__ T fold(T value, Combine combine) const {
    value = fold_lanes<warp_size>(value, combine);
    if (size() == warp_size) return value;
    __shared__ T of_warp[warps_per_block];
    __syncthreads();  // the last fold's results have been read
    if (rank() % warp_size == 0) of_warp[rank() / warp_size] = value;
    __syncthreads();
    value = of_warp[0];
    for (int warp = 1; warp < size() / warp_size; ++warp) value = combine(value, of_warp[warp]);
    return value;
  }
};

template <class Body>
__global__ void __launch_bounds__(block_size) each_team(int64_t count, const __grid_constant__ Body body) {
  wait_for_earlier_kernels();
  for (int64_t i = blockIdx.x; i < count; i += gridDim.x) body(Team{}, i);
}

// Calls `body(team, i)` for each i in [0, count), with a team that suits `length` elements of work.
template <class Body>
void for_each_team(int64_t count, int64_t length, const Body& body) {
  const int threads = int(std::clamp<int64_t>(round_up(length / 4, warp_size), warp_size, block_size));
  start(each_team<Body>, std::min(count, most_blocks), threads, count, body);
}

// A thread asks for this many values before it uses the first, so that it waits for memory once.
inline constexpr int loads_in_flight = 8;

// Which way a reduction's elements lie in memory. Neighbouring threads should read neighbouring elements.
enum class Neighbours { in_one_item, across_items };

// One piece of one item's reduction. Thread `rank` of `step` takes every `step`th element of the piece.
template <class Total, class Load, class Combine, class Finish>
struct ReducePiece {
  int64_t count, length, piece_length, tasks;
  Total identity;
  Total* partials;  // [pieces, count], or null if there is one piece
  Load load;
  Combine combine;
  Finish finish;

  __device__ Total gather(int64_t task, int rank, int step) const {
    const int64_t item = pop_digit(task, count), begin = task * piece_length;
    const int64_t end = begin + piece_length < length ? begin + piece_length : length;
    Total total = identity;
    for (int64_t first = begin + rank; first < end; first += loads_in_flight * step) {
      Total terms[loads_in_flight];
#pragma unroll
      for (int i = 0; i < loads_in_flight; ++i)
        terms[i] = first + i * step < end ? load(item, first + i * step) : identity;
#pragma unroll
      for (int i = 0; i < loads_in_flight; ++i) total = combine(total, terms[i]);
    }
    return total;
  }
  __device__ void deliver(int64_t task, const Total& total) const {
    if (partials)
      partials[task] = total;
    else
      finish(task, total);
  }

  __device__ void operator()(int64_t task) const { deliver(task, gather(task, 0, 1)); }
  __device__ void operator()(Team team, int64_t task) const {
    const Total total = team.fold(gather(task, team.rank(), team.size()), combine);
    if (team.rank() == 0) deliver(task, total);
  }
};

// Each lane of a block has a task of its own, which the block's warps share.
template <class Piece>
struct ReduceColumns {
  static constexpr int threads = block_size, resident_blocks = 1;
  Piece piece;

  __device__ void operator()(int block) const {
    const int warp = threadIdx.x / warp_size, lane = threadIdx.x % warp_size;
    const int64_t task = int64_t{block} * warp_size + lane;
    __shared__ decltype(piece.identity) totals[warps_per_block][warp_size];
    if (task < piece.tasks) totals[warp][lane] = piece.gather(task, warp, warps_per_block);
    __syncthreads();
    if (warp > 0 || task >= piece.tasks) return;
    auto total = totals[0][lane];
    for (int other = 1; other < warps_per_block; ++other) total = piece.combine(total, totals[other][lane]);
    piece.deliver(task, total);
  }
};

template <class Total>
struct LoadPartial {
  const Total* partials;
  int64_t count;
  __device__ Total operator()(int64_t item, int64_t piece) const { return partials[piece * count + item]; }
};

// For each item in [0, count), calls `finish(item, total)` with the combination of `load(item, i)` over [0, length).
// Long reductions take two launches, which keeps the GPU busy and each thread's running sum short.
template <class Total, class Load, class Combine, class Finish>
void reduce_each(int64_t count, int64_t length, Neighbours neighbours, Total identity, Load load, Combine combine,
                 Finish finish) {
  const bool uses_teams = neighbours == Neighbours::in_one_item ? length > 16 : count < warp_size && length > 128;
  const int64_t piece_length = uses_teams       ? 32 * block_size
                               : length <= 128  ? 128
                               : length <= 2048 ? 64
                                                : 256,
                pieces = std::max<int64_t>(ceil_div(length, piece_length), 1), tasks = pieces * count;
  const Buffer<Total> partials(pieces > 1 ? tasks : 0);
  using Piece = ReducePiece<Total, Load, Combine, Finish>;
  const Piece first{count, length,  piece_length, tasks, identity, pieces > 1 ? partials.data() : nullptr,
                    load,  combine, finish};
  if (uses_teams)
    for_each_team(tasks, length, first);
  else if (length > 16 && tasks < enough_blocks * block_size)
    for_each_block(ceil_div(tasks, warp_size), ReduceColumns<Piece>{first});
  else
    for_each(tasks, first);
  if (pieces == 1) return;
  const ReducePiece<Total, LoadPartial<Total>, Combine, Finish> second{
      count, pieces, pieces, count, identity, nullptr, {partials.data(), count}, combine, finish};
  pieces > 32 ? for_each_team(count, pieces, second) : for_each(count, second);
}

template <class Total, class Load, class Finish>
void sum_each(int64_t count, int64_t length, Neighbours neighbours, Load load, Finish finish) {
  reduce_each(count, length, neighbours, Total{}, load, Plus{}, finish);
}

}  // namespace mg::cuda
