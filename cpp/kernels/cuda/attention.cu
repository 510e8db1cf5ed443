// Attention in tiles, for the short sequences and narrow heads at which launches cost more than arithmetic.
//
// A block owns 32 rows, of queries or of keys, and passes over the other kind a tile at a time. Eight lanes share a
// row.
#include "kernels/attention.h"

#include "kernels/cuda/strided.cuh"
#include "kernels/math.h"

namespace mg::cuda {
namespace {

constexpr int tile = 32, lanes = block_size / tile, each = tile / lanes;  // `each` lane has this many of a row's scores
constexpr int widest = kernels::widest_cuda_head, features = widest / lanes;
constexpr float hidden = -std::numeric_limits<float>::infinity();

using Rows = Pack<float, 4>[tile][widest / 4 + 1];  // padded, so that a row's lanes read different banks
using Weights = float[tile][tile + 1];

__device__ int own_row() { return threadIdx.x / lanes; }
__device__ int own_column(int j) { return threadIdx.x % lanes + j * lanes; }

// The matrix of one head.
struct Matrix {
  float* data;
  int64_t row_stride;
  int rows, width;

  // Stages 32 rows, with zeros beyond the matrix.
  __device__ void stage(int first, Rows& staged) const {
    const int row = first + own_row();
    float values[features];
#pragma unroll
    for (int j = 0; j < features; ++j)
      values[j] = row < rows && own_column(j) < width ? data[row * row_stride + own_column(j)] : 0;
#pragma unroll
    for (int j = 0; j < features; ++j) staged[own_row()][own_column(j) / 4][own_column(j) % 4] = values[j];
  }

  __device__ void store(int first, const float (&values)[features], float factor) const {
    const int row = first + own_row();
#pragma unroll
    for (int j = 0; j < features; ++j)
      if (data && row < rows && own_column(j) < width) data[row * row_stride + own_column(j)] = values[j] * factor;
  }
};

// This thread's row of `own` times its rows of `other`.
__device__ Pack<float, each> dot_products(const Rows& own, const Rows& other, int width) {
  Pack<float, each> totals{};
  for (int i = 0; 4 * i < width; ++i) {
    const Pack<float, 4> a = own[own_row()][i];
#pragma unroll
    for (int j = 0; j < each; ++j) {
      const Pack<float, 4> b = other[own_column(j)][i];
      totals[j] += a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3];
    }
  }
  return totals;
}

// Adds the rows of `other`, each times the weight that one of this row's lanes gives it.
__device__ void add_weighted(Pack<float, each> given, const Rows& other, int width, float (&totals)[features]) {
  __shared__ Weights weights;
  __syncwarp();
#pragma unroll
  for (int j = 0; j < each; ++j) weights[own_row()][own_column(j)] = given[j];
  __syncwarp();
#pragma unroll
  for (int j = 0; j < features; ++j) {
    if (j * lanes >= width) break;
#pragma unroll 8
    for (int i = 0; i < tile; ++i) totals[j] += weights[own_row()][i] * other[i][own_column(j) / 4][own_column(j) % 4];
  }
}

// The softmax of a row, so far: exp(score - peak) / total.
struct Normalizer {
  float peak = hidden, total = 0;

  // Turns scores into weights that are not yet divided, and returns the factor by which the earlier ones shrink.
  __device__ float take(Pack<float, each>& scores) {
    const float old = peak;
    for (int j = 0; j < each; ++j) peak = math::maximum(peak, scores[j]);
    peak = fold_lanes<lanes>(peak, [](float a, float b) { return math::maximum(a, b); });
    const float shrinkage = weight(old);
    float sum = 0;
    for (int j = 0; j < each; ++j) sum += scores[j] = weight(scores[j]);
    total = total * shrinkage + fold_lanes<lanes>(sum, Plus{});
    return shrinkage;
  }

  __device__ float weight(float score) const { return peak == hidden ? 0 : math::exp(score - peak); }
  __device__ float inverse() const { return total == 0 ? 0 : 1 / total; }
};

enum { query, key, value, mask, result, grad_query, grad_key, grad_value, operand_count };  // `result` or its gradient

struct Heads {
  static constexpr int threads = block_size, resident_blocks = 2;

  Heads(const kernels::AttentionInputs& in, const Tensor& out, const Tensor& dq, const Tensor& dk, const Tensor& dv)
      : is_causal(in.is_causal), scale(float(in.scale)) {
    const Tensor* tensors[] = {&in.query, &in.key, &in.value, &in.mask, &out, &dq, &dk, &dv};
    for (int i = 0; i < operand_count; ++i)
      if (const Tensor& x = *tensors[i]; x.defined())
        matrices[i] = {data<float>(x), x.stride(-2), int(x.size(-2)), int(x.size(-1))};
    mask_step = in.mask.defined() ? in.mask.stride(-1) : 0;
    for (int d = 0; d < in.query.ndim() - 2; ++d) {
      int64_t steps[operand_count];
      for (int i = 0; i < operand_count; ++i) steps[i] = tensors[i]->defined() ? tensors[i]->stride(d) : 0;
      starts.add_dimension(in.query.size(d), steps);
    }
  }

  __device__ void find(int head, Matrix (&found)[operand_count]) const {
    int64_t offsets[operand_count] = {};
    starts.add_offsets(head, offsets);
#pragma unroll
    for (int i = 0; i < operand_count; ++i) found[i] = matrices[i], found[i].data += offsets[i];
  }

  __device__ float score(float product, const Matrix& added, int q, int k) const {
    if (q >= matrices[query].rows || k >= matrices[key].rows || (is_causal && k > q)) return hidden;
    return product * scale + (added.data ? added.data[k * added.row_stride + q * mask_step] : 0);
  }

  // The scores of this thread's query against its keys of a tile.
  __device__ Pack<float, each> scores(const Matrix (&m)[operand_count], const Rows& queries, int first_query,
                                      const Rows& keys, int first_key) const {
    Pack<float, each> found = dot_products(queries, keys, m[query].width);
    for (int j = 0; j < each; ++j)
      found[j] = score(found[j], m[mask], first_query + own_row(), first_key + own_column(j));
    return found;
  }

  __device__ int keys_seen_by(int first_query) const {
    return is_causal ? std::min(first_query + tile, matrices[key].rows) : matrices[key].rows;
  }

  Matrix matrices[operand_count] = {};
  Indexer<operand_count> starts;
  int64_t mask_step;
  bool is_causal;
  float scale;
};

// Replaces two staged tiles, once nobody reads the old ones.
__device__ void stage_pair(int first, const Matrix& a, Rows& of_a, const Matrix& b, Rows& of_b) {
  __syncthreads();
  a.stage(first, of_a), b.stage(first, of_b);
  __syncthreads();
}

struct Attend : Heads {
  Radix tiles;

  __device__ void operator()(int head) const {
    __shared__ Rows queries, keys, values;
    const int first = pop_digit(head, tiles) * tile;
    Matrix m[operand_count];
    find(head, m);
    m[query].stage(first, queries);
    Normalizer normalizer;
    float totals[features] = {};
    for (int k = 0; k < keys_seen_by(first); k += tile) {
      stage_pair(k, m[key], keys, m[value], values);
      Pack<float, each> weights = scores(m, queries, first, keys, k);
      const float shrinkage = normalizer.take(weights);
      for (float& total : totals) total *= shrinkage;
      add_weighted(weights, values, m[value].width, totals);
    }
    m[result].store(first, totals, normalizer.inverse());
  }
};

// With p a query's weights and h = g v^T, the gradient of its scores is p * (h - sum(p * h)).
struct QuerySums {
  Normalizer normalizer;
  float mean_h;
};

struct DifferentiateQueries : Heads {
  Radix tiles;
  QuerySums* sums;  // [heads, tiles * tile]

  __device__ void operator()(int block) const {
    __shared__ Rows queries, grads, keys, values;
    int head = block;
    const int first = pop_digit(head, tiles) * tile;
    Matrix m[operand_count];
    find(head, m);
    m[query].stage(first, queries), m[result].stage(first, grads);
    Normalizer normalizer;
    float mean_h = 0, totals[features] = {};
    for (int k = 0; k < keys_seen_by(first); k += tile) {
      stage_pair(k, m[key], keys, m[value], values);
      Pack<float, each> weights = scores(m, queries, first, keys, k), h = dot_products(grads, values, m[value].width);
      mean_h *= normalizer.take(weights);
      for (int j = 0; j < each; ++j) mean_h += weights[j] * h[j];
    }
    mean_h = fold_lanes<lanes>(mean_h, Plus{}) * normalizer.inverse();
    if (own_column(0) == 0) sums[int64_t{block} * tile + own_row()] = {normalizer, mean_h};

    for (int k = 0; m[grad_query].data && k < keys_seen_by(first); k += tile) {
      if (keys_seen_by(first) > tile) stage_pair(k, m[key], keys, m[value], values);
      Pack<float, each> slopes = scores(m, queries, first, keys, k), h = dot_products(grads, values, m[value].width);
      for (int j = 0; j < each; ++j) slopes[j] = normalizer.weight(slopes[j]) * (h[j] - mean_h);
      add_weighted(slopes, keys, m[key].width, totals);
    }
    m[grad_query].store(first, totals, scale * normalizer.inverse());
  }
};

struct DifferentiateKeys : Heads {
  Radix tiles;
  const QuerySums* sums;

  __device__ void operator()(int head) const {
    __shared__ Rows queries, grads, keys, values;
    const int first = pop_digit(head, tiles) * tile;
    Matrix m[operand_count];
    find(head, m);
    m[key].stage(first, keys), m[value].stage(first, values);
    float of_key[features] = {}, of_value[features] = {};
    for (int q = is_causal ? first : 0; q < m[query].rows; q += tile) {
      QuerySums own[each];
      for (int j = 0; j < each; ++j) own[j] = sums[head * round_up(m[query].rows, tile) + q + own_column(j)];
      stage_pair(q, m[query], queries, m[result], grads);
      Pack<float, each> p = dot_products(keys, queries, m[key].width),
                        slopes = dot_products(values, grads, m[value].width);
      for (int j = 0; j < each; ++j) {
        const Normalizer& normalizer = own[j].normalizer;
        p[j] = normalizer.weight(score(p[j], m[mask], q + own_column(j), first + own_row())) * normalizer.inverse();
        slopes[j] = p[j] * (slopes[j] - own[j].mean_h);
      }
      add_weighted(p, grads, m[value].width, of_value);
      add_weighted(slopes, queries, m[key].width, of_key);
    }
    m[grad_key].store(first, of_key, scale), m[grad_value].store(first, of_value, 1);
  }
};

void attend(const kernels::Attention& job) {
  const Heads heads(job.inputs, job.out, {}, {}, {});
  const int64_t tiles = ceil_div(job.inputs.query.size(-2), tile);
  for_each_block(heads.starts.count() * tiles, Attend{heads, tiles});
}

void differentiate(const kernels::AttentionBackward& job) {
  const Heads heads(job.inputs, job.grad, job.grad_query, job.grad_key, job.grad_value);
  const int64_t count = heads.starts.count(), query_tiles = ceil_div(job.inputs.query.size(-2), tile),
                key_tiles = ceil_div(job.inputs.key.size(-2), tile);
  const Buffer<QuerySums> sums(count * query_tiles * tile);
  for_each_block(count * query_tiles, DifferentiateQueries{heads, query_tiles, sums.data()});
  if (job.grad_key.defined() || job.grad_value.defined())
    for_each_block(count * key_tiles, DifferentiateKeys{heads, key_tiles, sums.data()});
}

const Provide provided(attend, differentiate);

}  // namespace
}  // namespace mg::cuda
