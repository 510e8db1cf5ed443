#include "replay/recorder.h"

#include <cstring>

#include "autograd/grad_mode.h"
#include "autograd/history.h"
#include "kernels/elementwise.h"
#include "seam/interceptor.h"

namespace mg::replay {
namespace {

// Hides what this thread does from the recorder and the interceptors, until the end of the scope.
class Pause {
 public:
  Pause() = default;
  Pause(const Pause&) = delete;
  ~Pause() { kernels::launch_observer = observer_; }

 private:
  kernels::LaunchObserver* const observer_ = std::exchange(kernels::launch_observer, nullptr);
  const InterceptorScope unseen_{nullptr};
};

struct FieldReader : kernels::FieldVisitor {
  explicit FieldReader(Step& step) : step(step) {
    kernels::Launch& launch = *step.launch;
    const std::type_info* type = &typeid(launch);
    bytes(&type, sizeof type), bytes(&launch.device, sizeof launch.device);
    launch.fields(*this);
  }
  void bytes(const void* data, size_t count) override { step.settings.append(static_cast<const char*>(data), count); }
  void draw(Draw& draw) override { step.draws.push_back({&draw, -1, 0}); }
  void may_raise() override { step.may_raise = true; }

  Step& step;
};

// Calls `on_operand(storage, first element, access)` for each operand.
template <class Function>
struct OperandReader : kernels::OperandVisitor {
  explicit OperandReader(Function function) : on_operand(function) {}
  void visit(Tensor& x, Access access) override { on_operand(x.impl()->storage, x.data(), access); }
  void visit(kernels::Address& x, Access access) override { on_operand(x.storage, x.data, access); }

  Function on_operand;
};

// Has a launch let go of its memory, and keep only the layouts.
struct Detacher : kernels::OperandVisitor {
  void visit(Tensor& x, Access) override {
    const auto same = std::ranges::find_if(done, [&](const auto& pair) { return pair.first.is(x); });
    if (same != done.end()) return void(x = same->second);
    const int64_t room = x.storage().bytes - x.layout().offset * item_size(x.dtype());
    auto storage = std::make_shared<Storage>(nullptr, room, x.device(), placeholder(), false);
    const Tensor stand_in(std::make_shared<TensorImpl>(std::move(storage), Layout{x.shape(), x.strides()}, x.dtype()));
    done.emplace_back(std::exchange(x, stand_in), stand_in);
  }
  void visit(kernels::Address& x, Access) override { x.storage = placeholder(); }

  std::vector<std::pair<Tensor, Tensor>> done;
};

Step copy_of_bytes(int from, int to, int64_t bytes) {
  kernels::Strided all;
  all.storage = placeholder(), all.dtype = DType::uint8, all.strides = {1};
  Step step;
  step.launch = std::make_unique<kernels::LaunchOf<kernels::Copy>>(Device::cpu, kernels::Copy{{bytes}, all, all});
  step.uses = {{from, 0, Access::read}, {to, 0, Access::write}};
  FieldReader{step};
  return step;
}

}  // namespace

Recorder::Recorder(const Tensors& arguments, Listener listener) : listener_(std::move(listener)) {
  check(!kernels::launch_observer, "replay: this thread is already recording");
  trace_.argument_count = arguments.size();
  for (const Tensor& x : arguments) add_subject(x, true);
  kernels::launch_observer = this;
  listening_.push_back(this);
}

void Recorder::stop() {
  if (kernels::launch_observer == this) kernels::launch_observer = nullptr;
  std::erase(listening_, this);
}

void Recorder::refuse(const std::string& reason) {
  if (std::exchange(is_refused_, true)) return;
  stop();
  trace_.steps.clear();
  listener_.refuse(reason);
}

// ---- Memory ----

// A block that is new, and `is_filled` before any kernel has written to it, starts each call as a copy of a constant.
int Recorder::buffer_of(const std::shared_ptr<Storage>& storage, bool is_filled) {
  const auto [found, is_first] = buffer_by_serial_.try_emplace(storage->serial, int(blocks_.size()));
  const int index = found->second;
  if (!is_first) return index;
  const bool is_lasting = is_old(*storage);
  trace_.buffers.push_back({is_lasting ? Buffer::lasting : Buffer::temporary, storage->bytes, storage->device,
                            is_lasting ? storage : nullptr});
  blocks_.push_back({storage, storage->version, false, !is_lasting});
  if (!is_lasting && (is_filled || storage->lender) && storage->device == Device::cpu && storage->bytes > 0) {
    const auto copy = std::make_shared<Storage>(storage->bytes, Device::cpu);
    std::memcpy(copy->data, storage->data, storage->bytes);
    trace_.buffers.push_back({Buffer::constant, storage->bytes, Device::cpu, copy});
    blocks_.push_back({copy, 0, true, true});
    trace_.steps.push_back(copy_of_bytes(index + 1, index, storage->bytes));
    trace_.steps.back().line = listener_.line();
  }
  return index;
}

Use Recorder::use_of(const std::shared_ptr<Storage>& storage, const void* data, Access access) {
  const int index = buffer_of(storage, access != Access::write);
  Buffer& buffer = trace_.buffers[index];
  blocks_[index].is_used = true;
  buffer.is_written |= access != Access::read;
  return {index, static_cast<const char*>(data) - static_cast<char*>(storage->data) - buffer.origin, access};
}

// For a tensor that leaves the plan.
Place Recorder::place_of(const Tensor& x) {
  const Use use = use_of(x.impl()->storage, x.data(), Access::read);
  if (Buffer& buffer = trace_.buffers[use.buffer]; buffer.kind == Buffer::temporary) buffer.kind = Buffer::result;
  return {use.buffer, use.offset, x.shape(), x.strides(), x.dtype()};
}

// ---- Tensors that are older than the call ----

void Recorder::add_source(const Tensor& x, int subject, bool of_grad, bool is_input) {
  const size_t known = blocks_.size();
  const int index = buffer_of(x.impl()->storage, false);
  const int64_t start = x.layout().offset * item_size(x.dtype());
  Buffer& buffer = trace_.buffers[index];
  if (is_input && blocks_.size() > known) buffer.kind = Buffer::input, buffer.storage = nullptr, buffer.origin = start;
  if (!is_input) pin(x);
  trace_.sources.push_back({subject, of_grad, index, start - buffer.origin});
  known_.emplace(x.impl().get(), x.impl());
}

void Recorder::add_subject(const Tensor& x, bool is_argument) {
  const int index = int(sightings_.size());
  const Tensor grad = grad_of(x);
  const Looks looks = looks_of(x);
  has_live_history_ |= looks.has_history && !looks.is_spent;
  trace_.subjects.push_back({is_argument ? Tensor() : x, looks});
  sightings_.push_back({x, x.storage().serial, x.layout().offset, entry_of(x).get(), looks.is_trainable, grad.impl()});
  add_source(x, index, false, is_argument);
  if (const auto [first, is_first] = subject_of_.emplace(x.impl().get(), index); !is_first)
    trace_.sources.back().same_as = first->second;
  if (!grad.defined()) return;
  trace_.subjects.back().grad = looks_of(grad);
  has_live_history_ |= bool(entry_of(grad));
  sightings_.back().grad_storage = grad.storage().serial, sightings_.back().grad_layout = grad.layout();
  add_source(grad, index, true, true);
}

void Recorder::tell_all(const Tensor& x, bool is_new) {
  for (Recorder* other : listening_)
    if (other->thread_ != std::this_thread::get_id()) other->used_elsewhere_.insert(x.storage().serial);
  if (Recorder* own = current()) is_new ? own->meet_new(x) : own->meet(x);
}

void Recorder::meet(const Tensor& x) {
  if (is_old(x.storage()) && !known_.contains(x.impl().get())) add_subject(x, false);
}

void Recorder::meet_new(const Tensor& x) {
  if (is_old(x.storage())) known_.emplace(x.impl().get(), x.impl());
}

void Recorder::pin(const Tensor& x) {
  const auto found = buffer_by_serial_.find(x.storage().serial);
  if (found == buffer_by_serial_.end()) return;
  if (Buffer& buffer = trace_.buffers[found->second]; buffer.kind == Buffer::input)
    buffer.kind = Buffer::lasting, buffer.storage = x.impl()->storage;
}

// Nobody can look at a `.grad` before a step raises, calls the host or ends the plan, so only those need this.
void Recorder::note_assignments() {
  Step step;
  for (size_t i = 0; i < sightings_.size(); ++i) {
    Sighting& seen = sightings_[i];
    const Tensor grad = grad_of(seen.tensor);
    const Layout& was = seen.grad_layout;
    const bool is_trainable = seen.tensor.history().is_trainable_leaf;
    const bool keeps_grad = !grad.defined()
                                ? seen.grad_storage == 0
                                : seen.grad.lock() == grad.impl() && seen.grad_storage == grad.storage().serial &&
                                      was.offset == grad.layout().offset && was.strides == grad.strides();
    if (keeps_grad && is_trainable == seen.is_trainable) continue;
    Assignment& assignment = step.assignments.emplace_back(Assignment{int(i), is_trainable, !keeps_grad});
    seen.is_trainable = is_trainable, seen.grad = grad.impl(), seen.grad_storage = 0;
    if (!grad.defined()) continue;
    seen.grad_storage = grad.storage().serial, seen.grad_layout = grad.layout();
    has_live_history_ |= requires_grad(grad);
    if (keeps_grad) continue;
    assignment.grad = place_of(grad);
    step.uses.push_back({assignment.grad->buffer, assignment.grad->offset, Access::read});
  }
  if (!step.assignments.empty()) trace_.steps.push_back(std::move(step));
}

// ---- Random numbers ----

void Recorder::take_draw(std::shared_ptr<Draw> next) {
  const size_t stream = std::ranges::find(trace_.streams, next, &Stream::next) - trace_.streams.begin();
  if (stream == trace_.streams.size()) trace_.streams.push_back({next}), first_draws_.push_back(*next);
  taken_.emplace_back(stream, *next);
}

void Recorder::note_drawn(Step& step) const {
  for (size_t i = 0; i < first_draws_.size(); ++i)
    step.drawn.push_back(trace_.streams[i].next->number - first_draws_[i].number);
}

// ---- Steps ----

void Recorder::launch(std::unique_ptr<kernels::Launch> launch) {
  Step step;
  step.launch = std::move(launch);
  step.line = listener_.line();
  FieldReader{step};
  // The first launch too, so that the gradients which `zero_grad` dropped are freed as early in a replay.
  if (!std::exchange(has_launched_, true) || step.may_raise) note_assignments(), note_drawn(step);

  bool is_fixed = step.draws.empty();
  OperandReader reader([&](const std::shared_ptr<Storage>& storage, const void* data, Access access) {
    step.uses.push_back(use_of(storage, data, access));
    is_fixed &= blocks_[step.uses.back().buffer].is_fixed;
  });
  step.launch->operands(reader);
  for (const Use& use : step.uses)
    if (use.writes()) blocks_[use.buffer].is_fixed = is_fixed;

  step.launch->run();
  for (DrawUse& use : step.draws) {
    const auto taken = std::find_if(taken_.rbegin(), taken_.rend(), [&](const auto& pair) {
      return pair.second.seed == use.field->seed && pair.second.number == use.field->number;
    });
    if (taken == taken_.rend() || first_draws_[taken->first].seed != use.field->seed)
      return refuse("draws random numbers that do not continue a generator's stream");
    use.stream = taken->first, use.offset = use.field->number - first_draws_[use.stream].number;
  }
  Detacher detacher;
  step.launch->operands(detacher);
  trace_.steps.push_back(std::move(step));
}

void Recorder::host_reads(const Tensor& x, const char* reader) {
  const bool may_write = std::string_view(reader) == "numpy";
  if (may_write || !blocks_[buffer_of(x.impl()->storage, true)].is_fixed)
    refuse(may_write ? "hands a tensor to NumPy" : "reads a tensor's values");
}

void Recorder::host_wrote(const Tensor& x) { buffer_of(x.impl()->storage, true); }

void Recorder::host_call(kernels::HostCall call, const Tensors& tensors) {
  Step step;
  step.line = listener_.line(), step.may_raise = true, step.grad_mode = grad_enabled;
  note_assignments(), note_drawn(step);
  for (const Tensor& x : tensors) {
    const Place& place = step.arguments.emplace_back(place_of(x.unbatched()));
    step.uses.push_back({place.buffer, place.offset, Access::read});
  }
  for (size_t i = 0; call.owner && i < sightings_.size(); ++i) {
    const Tensor &x = sightings_[i].tensor, grad = grad_of(x);
    if (!grad.defined()) continue;
    trace_.buffers[buffer_of(x.impl()->storage, false)].is_written = true;
    if (is_old(grad.storage())) continue;
    step.uses.push_back(use_of(grad.impl()->storage, grad.data(), Access::update));
    blocks_[step.uses.back().buffer].is_fixed = false;
  }

  // The call counts its own writes in a replay too.
  std::vector<std::pair<int, std::shared_ptr<Storage>>> foreign;
  for (size_t i = 0; call.owner && i < blocks_.size(); ++i)
    if (auto storage = blocks_[i].storage.lock(); storage && trace_.buffers[i].is_foreign())
      blocks_[i].first_version -= storage->version, foreign.emplace_back(i, std::move(storage));
  {
    const Pause pause;
    call.function(tensors);
  }
  for (const auto& [i, storage] : foreign) blocks_[i].first_version += storage->version;
  step.call = std::make_unique<kernels::HostCall>(std::move(call));
  trace_.steps.push_back(std::move(step));
}

// ---- The end ----

Output Recorder::output_for(const Tensors& results, size_t position) {
  const Tensor& x = results[position];
  const TensorImpl* impl = x.impl().get();
  if (const auto [first, is_first] = output_of_.emplace(impl, int(position)); !is_first)
    return {Output::earlier_output, first->second};
  if (subject_of_.contains(impl)) return {Output::subject, subject_of_[impl]};
  if (owner_of_grad_.contains(impl)) return {Output::grad_of_subject, owner_of_grad_[impl]};
  const Looks looks = looks_of(x);
  has_live_history_ |= (looks.has_history && !looks.is_spent) || looks.has_hooks || grad_of(x).defined();
  return {Output::made, 0, place_of(x), looks.is_trainable, looks.is_spent};
}

std::optional<Trace> Recorder::finish(const Tensors& results) {
  stop();
  for (size_t i = 0; i < sightings_.size(); ++i) {
    const Sighting& seen = sightings_[i];
    const Looks &was = trace_.subjects[i].looks, now = looks_of(seen.tensor);
    if (seen.storage != seen.tensor.storage().serial || seen.offset != seen.tensor.layout().offset ||
        was.shape != now.shape || was.strides != now.strides || was.has_hooks != now.has_hooks)
      refuse("changes the .data, the shape or the hooks of a tensor that outlives it");
    has_live_history_ |= seen.entry != entry_of(seen.tensor).get();
    owner_of_grad_.emplace(grad_of(seen.tensor).impl().get(), int(i));
  }
  if (is_refused_) return {};
  note_assignments();
  for (size_t i = 0; i < results.size(); ++i) trace_.outputs.push_back(output_for(results, i));
  for (const uint64_t serial : used_elsewhere_)
    if (serial > last_old_storage_ && buffer_by_serial_.contains(serial)) refuse("shares its work with another thread");
  if (is_refused_ || has_live_history_) return {};

  for (size_t i = 0; i < first_draws_.size(); ++i)
    trace_.streams[i].advance = trace_.streams[i].next->number - first_draws_[i].number;
  for (size_t i = 0; i < blocks_.size(); ++i) {
    Buffer& buffer = trace_.buffers[i];
    const auto storage = blocks_[i].storage.lock();
    if (buffer.is_foreign() && buffer.is_written)
      buffer.counted_writes = storage ? storage->version - blocks_[i].first_version : 1;
  }
  std::erase_if(trace_.sources,
                [&](const Source& source) { return source.of_grad && !blocks_[source.buffer].is_used; });
  return std::move(trace_);
}

}  // namespace mg::replay
