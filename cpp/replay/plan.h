// A Trace that can be run again.
#pragma once

#include "replay/guards.h"
#include "replay/stretch.h"

namespace mg::replay {

class Plan {
 public:
  explicit Plan(Trace trace);
  Plan(const Plan&) = delete;

  // What has changed since the recording, or null.
  const char* change(const Tensors& arguments);

  // The name and line of the first step that the two recordings did differently. Nothing if there is none.
  std::optional<std::pair<std::string, int>> difference(const Plan& newer) const;

  // Runs the passes. Only then can the plan run.
  void improve();

  // The function's results, or nothing if something has changed or the plan is already running.
  std::optional<Tensors> run(const Tensors& arguments, bool is_timed);

  struct Row {
    std::string name, note;
    int line;
    double seconds;  // in the last timed run
  };
  std::vector<Row> rows() const;
  int64_t arena_bytes() const { return arenas_.bytes[0] + arenas_.bytes[1]; }
  int64_t kept_bytes() const;  // between calls

 private:
  struct Slot {
    void** address;
    int64_t offset;
  };
  struct Graph {
    size_t first, end;
    std::vector<int> moving;
    std::unique_ptr<Stretch> stretch;
  };

  void note_dropped(const std::vector<Step>& steps);
  void bind(int buffer, char* base);
  void find_stretches();
  void allocate_arenas();
  void allocate_results(size_t step);
  void run_steps(const Tensors& arguments, bool is_timed, size_t& position);
  void run_on_host(const Step& step, const Tensors& arguments) const;
  void count_effects(size_t steps_done);
  void let_go();
  Tensor tensor_at(const Place& place) const;
  Tensors outputs(const Tensors& arguments) const;

  Trace trace_;
  Guards guards_;
  std::vector<size_t> fingerprints_;
  std::vector<Row> dropped_;
  std::vector<double> seconds_;

  Arenas arenas_;
  std::shared_ptr<Storage> arena_[2];
  void* arena_base_[2] = {};
  std::vector<Home> homes_;                      // one for each buffer
  std::vector<char*> bases_;                     // where each buffer's slots now point
  std::vector<std::vector<Slot>> slots_;         // the operands in each buffer
  std::vector<std::pair<size_t, int>> results_;  // the step that first needs each result, in order
  std::vector<std::pair<size_t, int>> written_;  // the same for the first write to each foreign buffer
  size_t results_made_ = 0;
  std::vector<Draw> first_draws_;
  std::vector<Graph> graphs_;
  bool is_improved_ = false, is_running_ = false;
};

}  // namespace mg::replay
