// Runs a stretch of a replayed plan as one CUDA graph, in which launches that share no memory run side by side.
//
// A graph holds its addresses, while arguments and results move. The allocator hands out the same few blocks again and
// again, so each set of addresses that comes a second time gets a graph. Any other call launches its kernels one by
// one.
#include <map>

#include "kernels/cuda/runtime.cuh"
#include "replay/stretch.h"

namespace mg::cuda {
namespace {

constexpr int lane_count = 8;
constexpr size_t most_graphs = 64, most_sightings = 1024;

// A launch's place in the graph. Each lane is a stream, whose launches run in their order.
struct Node {
  const kernels::Launch* launch;
  int lane;
  std::vector<int> waits_for;  // nodes of other lanes
  bool is_awaited = false;
};

// The longest path keeps to one lane, and whatever branches off takes the lane that has been idle longest.
std::vector<Node> schedule(const std::vector<replay::StretchStep>& steps) {
  const int count = int(steps.size());
  std::vector<int> heights(count), heirs(count, -1);
  for (int i = count - 1; i >= 0; --i)
    for (const int earlier : steps[i].after)
      if (heights[i] + 1 >= heights[earlier]) heights[earlier] = heights[i] + 1, heirs[earlier] = i;

  std::vector<Node> nodes;
  std::vector<int> tails(lane_count, -1);
  for (int i = 0; i < count; ++i) {
    const auto claim = [&](int tail) {
      const int heir = tail < 0 ? -1 : heirs[tail];
      return heir == i ? std::pair{0, -tail} : std::pair{heir < i ? 1 : 2, tail};
    };
    Node node{steps[i].launch, int(std::ranges::min_element(tails, {}, claim) - tails.begin())};
    std::vector<int> latest(lane_count, -1);
    for (const int earlier : steps[i].after)
      latest[nodes[earlier].lane] = std::max(latest[nodes[earlier].lane], earlier);
    for (const int earlier : latest)
      if (earlier >= 0 && nodes[earlier].lane != node.lane)
        node.waits_for.push_back(earlier), nodes[earlier].is_awaited = true;
    tails[node.lane] = i;
    nodes.push_back(std::move(node));
  }
  return nodes;
}

// The working memory of one lane, which lives as long as the graphs that use it.
class LaneMemory final : public BlockLender {
 public:
  void* lend(int64_t bytes) override {
    auto fit = idle_.lower_bound(bytes);
    if (fit == idle_.end()) {
      cuda_block_lender = nullptr;
      blocks_.push_back(std::make_unique<Storage>(bytes, Device::cuda));
      cuda_block_lender = this;
      return blocks_.back()->data;
    }
    return idle_.extract(fit).mapped();
  }

  void take_all_back() {
    idle_.clear();
    for (const auto& block : blocks_) idle_.emplace(block->bytes, block->data);
  }

 private:
  std::vector<std::unique_ptr<Storage>> blocks_;
  std::multimap<int64_t, void*> idle_;
};

// While this lives, what is queued on its streams joins a graph instead of running.
class Capture {
 public:
  Capture() {
    for (cudaStream_t& lane : lanes) check_status(cudaStreamCreateWithFlags(&lane, cudaStreamNonBlocking));
    check_status(cudaStreamBeginCapture(lanes[0], cudaStreamCaptureModeRelaxed));
    const cudaEvent_t start = mark(0);
    for (int lane = 1; lane < lane_count; ++lane) wait(lane, start);
  }

  ~Capture() {
    stream = nullptr, cuda_block_lender = nullptr;
    if (!has_ended_) cudaStreamEndCapture(lanes[0], &graph_), cudaGetLastError();
    if (graph_) cudaGraphDestroy(graph_);
    for (const cudaEvent_t event : events_) cudaEventDestroy(event);
    for (const cudaStream_t lane : lanes) cudaStreamDestroy(lane);
  }

  cudaEvent_t mark(int lane) {
    check_status(cudaEventCreateWithFlags(&events_.emplace_back(), cudaEventDisableTiming));
    check_status(cudaEventRecord(events_.back(), lanes[lane]));
    return events_.back();
  }

  void wait(int lane, cudaEvent_t event) { check_status(cudaStreamWaitEvent(lanes[lane], event, 0)); }

  cudaGraphExec_t finish() {
    for (int lane = 1; lane < lane_count; ++lane) wait(0, mark(lane));
    has_ended_ = true;
    check_status(cudaStreamEndCapture(lanes[0], &graph_));
    cudaGraphExec_t ready;
    check_status(retry_if_full(cudaErrorMemoryAllocation, [&] { return cudaGraphInstantiate(&ready, graph_, 0); }));
    return ready;
  }

  cudaStream_t lanes[lane_count];

 private:
  std::vector<cudaEvent_t> events_;
  cudaGraph_t graph_ = nullptr;
  bool has_ended_ = false;
};

class Graphs final : public replay::Stretch {
 public:
  explicit Graphs(const std::vector<replay::StretchStep>& steps) : nodes_(schedule(steps)) {}

  // The runtime frees a graph that is still running once it has finished.
  ~Graphs() override {
    for (const auto& [addresses, graph] : graphs_)
      if (graph) cudaGraphExecDestroy(graph);
  }

  void run(std::span<char* const> addresses) override {
    check_device();
    if (graphs_.size() == most_sightings) std::erase_if(graphs_, [](const auto& entry) { return !entry.second; });
    const auto [entry, is_new] = graphs_.try_emplace({addresses.begin(), addresses.end()}, nullptr);
    cudaGraphExec_t& graph = entry->second;
    if (!graph && !is_new && captured_ < most_graphs) graph = capture(), ++captured_;
    if (graph) return check_status(cudaGraphLaunch(graph, nullptr)), void(++cuda_counts.graphs);
    for (const Node& node : nodes_) node.launch->run();
  }

 private:
  cudaGraphExec_t capture() {
    Capture capture;
    std::vector<cudaEvent_t> ends;
    for (const Node& node : nodes_) {
      for (const int earlier : node.waits_for) capture.wait(node.lane, ends[earlier]);
      memory_[node.lane].take_all_back();
      stream = capture.lanes[node.lane], cuda_block_lender = &memory_[node.lane];
      node.launch->run();
      ends.push_back(node.is_awaited ? capture.mark(node.lane) : nullptr);
    }
    return capture.finish();
  }

  const std::vector<Node> nodes_;
  LaneMemory memory_[lane_count];
  std::map<std::vector<char*>, cudaGraphExec_t> graphs_;  // null for addresses that have come once
  size_t captured_ = 0;
};

std::unique_ptr<replay::Stretch> make_graphs(const std::vector<replay::StretchStep>& steps) {
  return std::make_unique<Graphs>(steps);
}

[[maybe_unused]] const bool is_installed = (replay::make_cuda_stretch = make_graphs);

}  // namespace
}  // namespace mg::cuda
