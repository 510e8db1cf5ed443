#include "replay/plan.h"

#include <chrono>

#include "autograd/grad_mode.h"
#include "autograd/history.h"
#include "seam/interceptor.h"

namespace mg::replay {
namespace {

// A step that called `backward()` returns a loss whose history is used up. This is the same to its caller.
void give_spent_history(const Tensor& x) {
  const std::shared_ptr<Entry> entry = new_entry("replay", "");
  entry->outputs.emplace_back(x);
  entry->has_released_saved = true;
  // An entry without inputs is never differentiated, so it is a hook that raises.
  struct Refusal : GradientHook {
    Tensor call(const Tensor&) override {
      fail(
          "Trying to backward through the graph a second time: the replayed function has already done so. Pass "
          "retain_graph=True to its backward pass to keep the graph.");
    }
  };
  entry->outputs[0].hooks.push_back(std::make_shared<Refusal>());
  set_edge(x, {entry});
}

}  // namespace

Plan::Plan(Trace trace) : trace_(std::move(trace)), guards_(trace_), homes_(trace_.buffers.size()) {
  std::vector<Step> dropped;
  drop_dead_kernels(trace_, dropped);  // Two recordings need not agree on these.
  note_dropped(dropped);
  fingerprints_ = fingerprints_of(trace_);
}

void Plan::note_dropped(const std::vector<Step>& steps) {
  for (const Step& step : steps) dropped_.push_back({name_of(step), step.note, step.line, 0});
}

const char* Plan::change(const Tensors& arguments) {
  if (is_running_) return "it is already running";
  const char* change = guards_.check(arguments, homes_);
  let_go();
  return change;
}

std::optional<std::pair<std::string, int>> Plan::difference(const Plan& newer) const {
  if (fingerprints_ == newer.fingerprints_) return {};
  const size_t first = std::ranges::mismatch(fingerprints_, newer.fingerprints_).in2 - newer.fingerprints_.begin();
  if (first >= newer.trace_.steps.size()) return {{"", -1}};
  return {{name_of(newer.trace_.steps[first]), newer.trace_.steps[first].line}};
}

// ---- Preparing ----

void Plan::improve() {
  if (is_improved_) return;
  std::vector<Step> dropped;
  merge_equal_kernels(trace_, dropped);
  fold_constants(trace_, dropped);
  pool_before_relu(trace_);
  fuse_elementwise_kernels(trace_);
  write_in_place(trace_);
  join_chains_to_neighbours(trace_);
  homes_.resize(trace_.buffers.size());
  arenas_ = place_temporaries(trace_);
  note_dropped(dropped);

  const size_t count = trace_.buffers.size();
  slots_.resize(count), bases_.resize(count), seconds_.resize(trace_.steps.size());
  std::vector<bool> is_used(count), is_written(count);
  const auto note_use = [&](size_t step, int index, bool writes) {
    const Buffer& buffer = trace_.buffers[index];
    if (buffer.kind == Buffer::result && !is_used[index]) results_.emplace_back(step, index);
    if (writes && buffer.counted_writes && !is_written[index]) written_.emplace_back(step, index);
    is_used[index] = true, is_written[index] = is_written[index] || writes;
  };
  for (size_t i = 0; i < trace_.steps.size(); ++i) {
    Step& step = trace_.steps[i];
    step.settings = {};
    for (const Use& use : step.uses) note_use(i, use.buffer, use.writes());
    if (!step.launch) continue;
    const std::vector<void**> addresses = addresses_in(*step.launch);
    for (size_t u = 0; u < addresses.size(); ++u)
      slots_[step.uses[u].buffer].push_back({addresses[u], step.uses[u].offset});
  }
  for (const Output& output : trace_.outputs)
    if (output.kind == Output::made) note_use(trace_.steps.size(), output.place.buffer, false);
  for (size_t i = 0; i < count; ++i) {
    Buffer& buffer = trace_.buffers[i];
    if (buffer.kind == Buffer::constant && !is_used[i]) buffer.storage = nullptr;
    if (!buffer.storage) continue;
    homes_[i] = {buffer.storage, static_cast<char*>(buffer.storage->data) + buffer.origin};
    bind(int(i), homes_[i].base);
  }
  if (make_cuda_stretch) find_stretches();
  is_improved_ = true;
}

void Plan::find_stretches() {
  const auto may_join = [&](size_t i) {
    const Step& step = trace_.steps[i];
    const auto is_on_host = [&](const Use& use) { return trace_.buffers[use.buffer].device == Device::cpu; };
    return step.launch && step.launch->device == Device::cuda && step.draws.empty() &&
           std::ranges::none_of(step.uses, is_on_host);
  };
  for (size_t first = 0, end = 0; first < trace_.steps.size(); first = ++end) {
    std::vector<int> moving;
    for (; end < trace_.steps.size() && may_join(end); ++end) {
      for (const Use& use : trace_.steps[end].uses)
        if (const auto kind = trace_.buffers[use.buffer].kind; kind == Buffer::input || kind == Buffer::result)
          moving.push_back(use.buffer);
    }
    std::ranges::sort(moving);
    moving.erase(std::unique(moving.begin(), moving.end()), moving.end());
    if (end > first + 1)
      graphs_.push_back({first, end, moving, make_cuda_stretch(order_stretch(trace_, arenas_, first, end))});
  }
}

// ---- Memory ----

void Plan::bind(int buffer, char* base) {
  if (std::exchange(bases_[buffer], base) == base) return;
  for (const Slot& slot : slots_[buffer]) *slot.address = base + slot.offset;
}

// The CPU's arena goes back to the allocator after each call, which usually hands the same block out again.
void Plan::allocate_arenas() {
  for (const Device device : {Device::cpu, Device::cuda}) {
    const int d = int(device);
    if (!arenas_.bytes[d] || arena_[d]) continue;
    arena_[d] = make_recycled<Storage>(arenas_.bytes[d], device);
    if (std::exchange(arena_base_[d], arena_[d]->data) == arena_[d]->data) continue;
    for (size_t i = 0; i < slots_.size(); ++i)
      if (arenas_.offsets[i] >= 0 && trace_.buffers[i].device == device)
        bind(int(i), static_cast<char*>(arena_base_[d]) + arenas_.offsets[i]);
  }
}

// All that are needed up to this step.
void Plan::allocate_results(size_t step) {
  for (; results_made_ < results_.size() && results_[results_made_].first <= step; ++results_made_) {
    const int index = results_[results_made_].second;
    Home& home = homes_[index];
    home.storage = make_recycled<Storage>(trace_.buffers[index].bytes, trace_.buffers[index].device);
    bind(index, home.base = static_cast<char*>(home.storage->data));
  }
}

void Plan::let_go() {
  for (int index : guards_.inputs()) homes_[index].storage = nullptr;
  for (; results_made_ > 0; --results_made_) homes_[results_[results_made_ - 1].second].storage = nullptr;
  arena_[int(Device::cpu)] = nullptr;
}

Tensor Plan::tensor_at(const Place& place) const {
  const Home& home = homes_[place.buffer];
  const int64_t offset = (home.base + place.offset - static_cast<char*>(home.storage->data)) / item_size(place.dtype);
  return Tensor(make_recycled<TensorImpl>(home.storage, Layout{place.shape, place.strides, offset}, place.dtype));
}

// ---- Running ----

std::optional<Tensors> Plan::run(const Tensors& arguments, bool is_timed) {
  if (is_running_ || !is_improved_) return {};
  struct Running {
    explicit Running(Plan& plan) : plan(plan) { plan.is_running_ = true; }
    ~Running() { plan.let_go(), plan.is_running_ = false; }
    Plan& plan;
  } running(*this);
  if (guards_.check(arguments, homes_)) return {};
  for (int index : guards_.inputs()) bind(index, homes_[index].base);

  // The draws are reserved now, since other threads may draw while a kernel runs.
  first_draws_.clear();
  for (const Stream& stream : trace_.streams)
    first_draws_.push_back(*stream.next), stream.next->number += stream.advance;
  size_t position = 0;
  try {
    run_steps(arguments, is_timed, position);
  } catch (const std::exception&) {
    const std::vector<uint64_t>& drawn = trace_.steps[position].drawn;
    for (size_t i = 0; trace_.steps[position].may_raise && i < first_draws_.size(); ++i)
      trace_.streams[i].next->number = first_draws_[i].number + (i < drawn.size() ? drawn[i] : 0);
    count_effects(position);
    throw;
  }
  count_effects(position);
  allocate_results(position);
  return outputs(arguments);
}

void Plan::run_steps(const Tensors& arguments, bool is_timed, size_t& position) {
  using Clock = std::chrono::steady_clock;
  for (auto graph = graphs_.begin(); position < trace_.steps.size(); ++position) {
    const Step& step = trace_.steps[position];
    const Clock::time_point start = is_timed ? Clock::now() : Clock::time_point();
    if (step.launch && !arena_[0]) allocate_arenas();
    if (graph != graphs_.end() && graph->first == position && !is_timed) {
      allocate_results(graph->end - 1);
      std::vector<char*> addresses;
      for (int index : graph->moving) addresses.push_back(bases_[index]);
      graph->stretch->run(addresses);
      position = (graph++)->end - 1;
      continue;
    }
    allocate_results(position);
    for (const DrawUse& use : step.draws)
      *use.field = {first_draws_[use.stream].seed, first_draws_[use.stream].number + use.offset};
    step.launch ? step.launch->run() : run_on_host(step, arguments);
    if (is_timed) seconds_[position] = std::chrono::duration<double>(Clock::now() - start).count();
  }
}

void Plan::run_on_host(const Step& step, const Tensors& arguments) const {
  for (const Assignment& assignment : step.assignments) {
    const Tensor& x = subject_at(trace_, arguments, assignment.subject);
    if (x.history().is_trainable_leaf != assignment.is_trainable) set_requires_grad(x, assignment.is_trainable);
    if (assignment.changes_grad) set_grad(x, assignment.grad ? tensor_at(*assignment.grad) : Tensor());
  }
  if (!step.call) return;
  Tensors tensors;
  for (const Place& place : step.arguments) tensors.push_back(tensor_at(place));
  const GradMode mode(step.grad_mode);
  const InterceptorScope unseen(nullptr);
  step.call->function(tensors);
}

// Raises the versions, so that a rule which saved one of these tensors notices.
void Plan::count_effects(size_t steps_done) {
  for (const auto& [step, index] : written_) {
    if (step >= steps_done) break;
    Storage& storage = *homes_[index].storage;
    storage.version += trace_.buffers[index].counted_writes;
    storage.last_writer = "a replayed function", storage.last_writer_source.clear();
  }
}

Tensors Plan::outputs(const Tensors& arguments) const {
  Tensors results;
  results.reserve(trace_.outputs.size());
  for (const Output& output : trace_.outputs) {
    if (output.kind == Output::earlier_output) {
      results.push_back(results[output.index]);
    } else if (output.kind != Output::made) {
      const Tensor& subject = subject_at(trace_, arguments, output.index);
      results.push_back(output.kind == Output::subject ? subject : grad_of(subject));
    } else {
      results.push_back(tensor_at(output.place));
      if (output.is_trainable) set_requires_grad(results.back(), true);
      if (output.is_spent) give_spent_history(results.back());
    }
  }
  return results;
}

// ---- Describing ----

std::vector<Plan::Row> Plan::rows() const {
  std::vector<Row> rows;
  for (size_t i = 0; i < seconds_.size(); ++i)
    rows.push_back({name_of(trace_.steps[i]), "", trace_.steps[i].line, seconds_[i]});
  rows.insert(rows.end(), dropped_.begin(), dropped_.end());
  return rows;
}

int64_t Plan::kept_bytes() const {
  constexpr int64_t per_step = 2048;  // about what a kernel and its placeholders take
  int64_t bytes = int64_t(trace_.steps.size()) * per_step + arenas_.bytes[int(Device::cuda)];
  for (const Buffer& buffer : trace_.buffers)
    if (buffer.storage && (buffer.kind == Buffer::constant || buffer.storage.use_count() <= 3)) bytes += buffer.bytes;
  return bytes;
}

}  // namespace mg::replay
