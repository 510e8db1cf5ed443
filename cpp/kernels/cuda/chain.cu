#include "kernels/cuda/chain.cuh"

namespace mg::cuda {
namespace {

using kernels::Chain;
using Array = Program::Array;
using Operand = Program::Operand;

constexpr int64_t most_elements = 1 << 30;

// Describes `elements`, walked in the order of `shape`. False if a program cannot.
bool describe(Array& array, const kernels::Strided& elements, const Shape& shape, const Shape& strides) {
  array = {elements.data, {}, {}, 0, Array::scattered, elements.dtype, 0};
  int64_t reach = 0, inside = 1;  // the size of the dimension that is being merged
  for (int d = shape.size() - 1; d >= 0; inside *= shape[d--]) {
    reach += (shape[d] - 1) * std::abs(strides[d]);
    if (array.ndim > 0 && strides[d] == array.strides[array.ndim - 1] * inside) continue;
    if (array.ndim == Program::most_dims) return false;
    if (array.ndim > 0) array.sizes[array.ndim - 1] = std::exchange(inside, 1);
    array.strides[array.ndim++] = int(strides[d]);
  }
  if (elements.device == Device::cpu) {
    array.kind = Array::number;
    array.value =
        with_any_type(elements.dtype, [&]<class T>(T) { return convert<float>(*static_cast<T*>(elements.first())); });
    return reach == 0;
  }
  const int64_t run = array.ndim > 1 ? array.sizes[0].size : inside;
  const auto is_whole = [](int64_t size) { return size % Program::width == 0; };
  if (elements.dtype == DType::float32 && is_whole(run)) {
    const bool is_aligned = uintptr_t(array.data) % sizeof(Program::Lanes) == 0 &&
                            std::all_of(array.strides + 1, array.strides + array.ndim, is_whole);
    if (array.strides[0] == 0) array.kind = Array::repeated;
    if (array.strides[0] == 1 && is_aligned) array.kind = Array::packed;
  }
  return reach < most_elements;
}

// A register holds these exactly as memory would.
bool stays_in_registers(DType dtype) { return dtype == DType::float32 || dtype == DType::boolean; }

bool is_same(const Chain::Value& a, const Chain::Value& b) { return a.is_array == b.is_array && a.index == b.index; }

}  // namespace

std::optional<Program> program_for(const kernels::Map& job) {
  if (computed_in(job.dtype) != DType::float32 || job.out.device != Device::cuda) return {};
  const kernels::Walk walk(job.shape, job.out, job.inputs());
  if (walk.element_count == 0 || walk.element_count >= most_elements) return {};
  Program program{int(walk.element_count), 1, {{job.op, {}, {Operand::array, 0}}}};
  for (uint8_t i = 0; i <= job.input_count; ++i) {
    if (!describe(program.arrays[i], i ? job.sources[i - 1] : job.out, walk.shape, walk.operands[i].strides)) return {};
    if (i > 0) program.instructions[0].inputs[i - 1] = {Operand::array, i};
  }
  if (program.arrays[0].ndim > 1 || (program.arrays[0].strides[0] != 1 && program.count > 1)) return {};
  return program;
}

std::optional<Program> program_for(const Chain& job) {
  if (job.count >= most_elements || job.arrays.size() > Program::most_arrays || job.slot_count > Program::most_slots ||
      job.links.size() > Program::most_instructions)
    return {};
  Program program{int(job.count), int(job.links.size())};
  for (size_t i = 0; i < job.arrays.size(); ++i) {
    const Chain::Array& array = job.arrays[i];
    if (!describe(program.arrays[i], array.elements, array.shape, array.elements.strides)) return {};
  }
  const auto operand_for = [](const Chain::Value& x) {
    return Operand{x.is_array ? Operand::array : Operand::slot, uint8_t(x.index)};
  };
  for (size_t i = 0; i < job.links.size(); ++i) {
    const Chain::Link& link = job.links[i];
    if (computed_in(link.dtype) != DType::float32 || !(link.out.is_array || stays_in_registers(link.out.dtype)))
      return {};
    Program::Instruction& instruction = program.instructions[i] = {link.op, {}, operand_for(link.out)};
    for (size_t k = 0; k < link.inputs.size(); ++k) {
      const Chain::Value& x = link.inputs[k];
      const bool is_at_hand = i > 0 && is_same(x, job.links[i - 1].out) && stays_in_registers(x.dtype);
      instruction.inputs[k] = is_at_hand ? Operand{Operand::last_result} : operand_for(x);
    }
  }
  // A slot is written only if it is read.
  std::vector<bool> is_read(job.slot_count);
  for (int i = program.length - 1; i >= 0; --i) {
    Operand& out = program.instructions[i].out;
    if (out.kind == Operand::slot && !is_read[out.index]) out.kind = Operand::absent;
    if (out.kind == Operand::slot) is_read[out.index] = false;
    for (const Operand& x : program.instructions[i].inputs)
      if (x.kind == Operand::slot) is_read[x.index] = true;
  }
  return program;
}

void run_link_by_link(const Chain& job) {
  const auto room = [&](DType dtype) { return empty({job.count}, dtype, Device::cuda); };
  std::vector<Tensor> slots(job.slot_count);
  for (const Chain::Link& link : job.links) {
    // The link's shape is that of its first input with several dimensions. An input of another such shape is copied.
    Shape shape{job.count};
    for (const Chain::Value& x : link.inputs)
      if (x.is_array && shape.size() == 1) shape = job.arrays[x.index].shape;
    const auto in_shape = [&](kernels::Strided flat) {
      const int64_t step = flat.strides[0];
      flat.strides = contiguous_strides(shape);
      for (int64_t& stride : flat.strides) stride *= step;
      return flat;
    };
    const auto operand_for = [&](const Chain::Value& x) {
      if (!x.is_array) return in_shape({slots[x.index], {1}});
      const auto& [elements, own_shape, access] = job.arrays[x.index];
      if (own_shape.size() == 1) return in_shape(elements);
      if (own_shape == shape) return elements;
      const Tensor copy = room(x.dtype);
      kernels::run_on(Device::cuda, kernels::Copy{own_shape, {copy, contiguous_strides(own_shape)}, elements});
      return in_shape({copy, {1}});
    };
    kernels::Map map{link.op, link.dtype, shape};
    for (const Chain::Value& x : link.inputs) map.sources[map.input_count++] = operand_for(x);
    if (!link.out.is_array) slots[link.out.index] = room(link.out.dtype);
    map.out = operand_for(link.out);
    if (link.op == Chain::copy_op)
      kernels::run_on(Device::cuda, kernels::Copy{shape, map.out, map.sources[0]});
    else
      kernels::run_on(Device::cuda, map);
  }
}

}  // namespace mg::cuda
