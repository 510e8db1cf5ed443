// Runs the links of a Chain in turn on each block of its elements.
#include "kernels/chain.h"

#include "kernels/cpu/copy.h"
#include "kernels/cpu/map.h"
#include "kernels/cpu/runtime/piece_work.h"
#include "kernels/cpu/runtime/scratch.h"
#include "kernels/cpu/runtime/thread_pool.h"

namespace mg::cpu::inline MG_TARGET {
namespace {

using kernels::Chain, kernels::max_operands;

constexpr int64_t usual_block = 1024, largest_block = 2048;  // elements

// Copies a row whose stride is 0 or 1. It may write a vector's length too far.
template <class T>
void copy_short_row(void* to_row, int64_t, const void* from_row, int64_t stride, int64_t count) {
  T* const to = static_cast<T*>(to_row);
  const T* const from = static_cast<const T*>(from_row);
  int64_t i = 0;
  if (stride == 0) {
    for (const Vec<T> value = broadcast(*from); i < count; i += lanes<T>) store<T>(to + i, value);
    return;
  }
  for (; i + lanes<T> <= count; i += lanes<T>) store<T>(to + i, load(from + i));
  if (i < count) store<T>(to + i, load_partial(from + i, count - i));
}

// Copies elements [begin, begin + count) of an array into a slot.
void gather(const Chain::Array& array, RowCopier copy, int64_t begin, int64_t count, char* to) {
  const Shape &shape = array.shape, &strides = array.elements.strides;
  const int last = shape.size() - 1;
  const int64_t size = item_size(array.elements.dtype);
  const char* row = static_cast<const char*>(array.elements.first());
  int64_t index[max_dims];
  for (int d = last; d >= 0; --d) {
    index[d] = begin ? begin % shape[d] : 0, begin = begin ? begin / shape[d] : 0;
    if (d < last) row += index[d] * strides[d] * size;
  }
  for (int64_t column = index[last];; column = 0) {
    const int64_t length = std::min(count, shape[last] - column);
    copy(to, 1, row + column * strides[last] * size, strides[last], length);
    if ((count -= length) == 0) return;
    to += length * size;
    for (int d = last - 1; row += strides[d] * size, ++index[d] == shape[d]; --d)
      index[d] = 0, row -= shape[d] * strides[d] * size;
  }
}

// All that follows from a chain's shapes and dtypes.
class Program {
 public:
  explicit Program(const Chain& chain) : slot_count_(chain.slot_count) {
    int64_t widest = 1, longest_period = 1;
    for (const Chain::Array& array : chain.arrays) {
      feeds_.push_back(feed_for(array));
      if (feeds_.back().period <= largest_block) longest_period = std::max(longest_period, feeds_.back().period);
    }
    for (const Chain::Link& link : chain.links) {
      const Action& action = actions_.emplace_back(action_for(link));
      for (const Chain::Value& value : link.inputs) widest = std::max(widest, item_size(value.dtype));
      widest = std::max({widest, item_size(link.dtype), item_size(link.out.dtype)});
      for (const Chain::Value& value : link.inputs)
        if (value.is_array)
          feeds_[value.index].copies = std::max(feeds_[value.index].copies, action.loop.repeat_length);
    }
    // A block of whole periods lets a bias be gathered only once.
    block_ = chain.count <= largest_block ? chain.count : round_up(usual_block, longest_period);
    slot_bytes_ = round_up(block_ * widest, 64) + 64;
    const int64_t worthwhile = 2 * elements_per_chunk / (int64_t(chain.links.size()) + 1);
    grain_ = chain.count <= 2 * worthwhile ? chain.count : round_up(worthwhile, block_);
  }

  int64_t grain() const { return grain_; }

  void run(const Chain& chain, int64_t begin, int64_t end) const {
    const int64_t slots_bytes = (slot_count_ + max_operands + 1) * slot_bytes_;
    const Scratch<char> room(slots_bytes + feeds_.size() * sizeof(char*));
    char** const spans = reinterpret_cast<char**>(room.data() + slots_bytes);
    for (int64_t first = begin; first < end; first += block_) {
      const int64_t count = std::min(block_, end - first);
      for (size_t i = 0; i < feeds_.size(); ++i) {
        const Feed& feed = feeds_[i];
        const Chain::Array& array = chain.arrays[i];
        if (feed.slot < 0) {
          spans[i] = static_cast<char*>(array.elements.first()) + first * item_size(array.elements.dtype);
        } else if (first == begin || block_ % feed.period != 0) {
          spans[i] = room.data() + feed.slot * slot_bytes_;
          if (feed.period == 1)
            feed.copy(spans[i], 1, array.elements.first(), 0, std::min<int64_t>(feed.copies, count));
          else
            gather(array, feed.copy, first, count, spans[i]);
        }
      }
      for (size_t i = 0; i < actions_.size(); ++i) apply(chain.links[i], actions_[i], room.data(), spans, count);
    }
  }

 private:
  // How an array is reached: in place, or through a slot of its own.
  struct Feed {
    int slot = -1;
    int64_t period = INT64_MAX;  // after which its elements repeat
    RowCopier copy = nullptr;
    int copies = 1;  // that its readers need, if the period is 1
  };

  struct Action {
    SpanLoop loop{};
    unsigned repeated = 0;
    RowCopier casts[max_operands] = {}, result_cast = nullptr;  // where the loop's dtype is another
  };

  Feed feed_for(const Chain::Array& array) {
    const Shape& strides = array.elements.strides;
    if (strides.size() == 1 && (strides[0] == 1 || array.shape[0] == 1)) return {};
    const DType dtype = array.elements.dtype;
    const bool is_simple = dtype == DType::float32 && (strides.back() == 0 || strides.back() == 1);
    return {slot_count_++, strides[0] == 0 ? array.shape.product(1) : INT64_MAX,
            is_simple ? copy_short_row<float> : row_copier(dtype, dtype)};
  }

  Action action_for(const Chain::Link& link) const {
    Action action;
    if (link.op != Chain::copy_op) action.loop = span_loop_of(link.op, link.dtype);
    for (size_t i = 0; i < link.inputs.size(); ++i) {
      const Chain::Value& input = link.inputs[i];
      const DType wanted = !action.loop.run ? link.out.dtype : i == 0 ? action.loop.first : action.loop.others;
      if (input.is_array && feeds_[input.index].period == 1) action.repeated |= 1u << i;
      if (input.dtype != wanted || !action.loop.run) action.casts[i] = row_copier(wanted, input.dtype);
    }
    if (action.loop.run && action.loop.result != link.out.dtype)
      action.result_cast = row_copier(link.out.dtype, action.loop.result);
    return action;
  }

  void apply(const Chain::Link& link, const Action& action, char* slots, char* const* spans, int64_t count) const {
    const auto at = [&](const Chain::Value& x) { return x.is_array ? spans[x.index] : slots + x.index * slot_bytes_; };
    const auto spare = [&](size_t i) { return slots + (slot_count_ + i) * slot_bytes_; };
    if (!action.loop.run) return action.casts[0](at(link.out), 1, at(link.inputs[0]), !action.repeated, count);
    const void* inputs[max_operands];
    for (size_t i = 0; i < link.inputs.size(); ++i) {
      inputs[i] = at(link.inputs[i]);
      if (!action.casts[i]) continue;
      action.casts[i](spare(i), 1, inputs[i], !(action.repeated >> i & 1), count);
      inputs[i] = spare(i);
    }
    action.loop.run(action.result_cast ? spare(max_operands) : at(link.out), inputs, action.repeated, count);
    if (action.result_cast) action.result_cast(at(link.out), 1, spare(max_operands), 1, count);
  }

  std::vector<Feed> feeds_;      // one for each array
  std::vector<Action> actions_;  // one for each link
  int slot_count_;
  int64_t block_, slot_bytes_, grain_;
};

}  // namespace
}  // namespace mg::cpu::inline MG_TARGET

template <>
void mg::kernels::run<mg::cpu::target>(const Chain& chain) {
  if (!chain.prepared) chain.prepared = std::make_shared<cpu::Program>(chain);
  const auto& program = *static_cast<const cpu::Program*>(chain.prepared.get());
  const auto work = [&](int64_t begin, int64_t end) { program.run(chain, begin, end); };
  if (chain.companion) {
    const auto call = [](const void* context, int64_t begin, int64_t end) {
      (*static_cast<decltype(&work)>(context))(begin, end);
    };
    const cpu::PieceWork pieces{chain.arrays[chain.shared_array].elements.data, chain.count, call, &work};
    struct Offer {
      ~Offer() { cpu::waiting_work = nullptr; }
    } offer;
    cpu::waiting_work = &pieces;
    chain.companion->run();
    if (!cpu::waiting_work) return;
  }
  cpu::parallel_for(chain.count, program.grain(), work);
}
