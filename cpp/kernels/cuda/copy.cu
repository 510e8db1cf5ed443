#include "kernels/cuda/strided.cuh"

namespace mg::cuda {
namespace {

// `Wide` holds every value of the input's dtype exactly.
template <class Wide>
void copy_as(const Operands<2>& operands) {
  for_each(operands.indexer.count(), [=] __device__(int64_t i) {
    int64_t offsets[2] = {};
    operands.indexer.add_offsets(i, offsets);
    operands.elements[0].store(offsets[0], operands.elements[1].template load<Wide>(offsets[1]));
  });
}

void copy(const kernels::Copy& job) {
  const Operands<2> operands(job.shape, job.out, {&job.in, 1});
  if (is_complex(job.in.dtype)) return copy_as<Complex<double>>(operands);
  is_floating(job.in.dtype) ? MG_FOR_FLOAT_TYPE(computed_in(job.in.dtype), copy_as)(operands)
                            : copy_as<int64_t>(operands);
}

template <class Number>
void count_up(const kernels::Arange& job) {
  const Elements out(kernels::strided(job.out, job.out.shape()));
  const Number first = job.start.as<Number>(), step = job.step.as<Number>();
  for_each(job.out.numel(), [=] __device__(int64_t i) { out.store(i, first + i * step); });
}

void arange(const kernels::Arange& job) {
  is_floating(job.start.dtype()) || is_floating(job.step.dtype()) ? count_up<double>(job) : count_up<int64_t>(job);
}

void transfer(const kernels::Transfer& job) {
  if (job.out.device() == Device::cuda)
    cuda_runtime->upload(job.out.data(), job.in.data(), job.in.bytes());
  else
    cuda_runtime->download(job.out.data(), job.in.data(), job.in.bytes());
}

const Provide provided(copy, arange, transfer);

}  // namespace
}  // namespace mg::cuda
