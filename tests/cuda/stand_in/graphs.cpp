// The stand-in's streams and graphs. A graph runs in an order that its edges allow and that its capture did not have,
// so a missing edge gives a wrong result.
#include <cuda_runtime.h>

#include <memory>
#include <set>
#include <vector>

struct CUgraph_st {
  struct Node {
    stand_in::Work work;
    std::set<int> after;
  };
  std::vector<Node> nodes;
};

// The nodes that whatever comes next must wait for.
struct CUstream_st {
  std::set<int> tails;
};
struct CUevent_st : CUstream_st {};

namespace {

CUgraph_st* capturing = nullptr;

}  // namespace

cudaError_t stand_in::submit(cudaStream_t stream, const Work& work) {
  if (bool(stream) != bool(capturing)) return cudaErrorInvalidValue;  // the backend has streams only to capture
  if (!stream) {
    const OnDevice on_device;
    work();
    return cudaSuccess;
  }
  capturing->nodes.push_back({work, stream->tails});
  stream->tails = {int(capturing->nodes.size()) - 1};
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t) { return capturing ? cudaErrorInvalidValue : cudaSuccess; }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return *stream = new CUstream_st, cudaSuccess; }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return delete stream, cudaSuccess; }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return *event = new CUevent_st, cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return delete event, cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return event->tails = stream->tails, cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  stream->tails.insert(event->tails.begin(), event->tails.end());
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t, cudaStreamCaptureMode) {
  return capturing = new CUgraph_st, cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t* graph) {
  *graph = capturing, capturing = nullptr;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* ready, cudaGraph_t graph, unsigned long long) {
  return *ready = new CUgraph_st(*graph), cudaSuccess;
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, cudaSuccess; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return delete graph, cudaSuccess; }

// From the last node to the first, each as soon as it can be.
cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  std::vector<bool> has_run(graph->nodes.size());
  const auto run = [&](const auto& self, int node) -> void {
    if (has_run[node]) return;
    has_run[node] = true;
    for (auto earlier = graph->nodes[node].after.rbegin(); earlier != graph->nodes[node].after.rend(); ++earlier)
      self(self, *earlier);
    graph->nodes[node].work();
  };
  return stand_in::submit(stream, [&] {
    for (int node = int(has_run.size()) - 1; node >= 0; --node) run(run, node);
  });
}
