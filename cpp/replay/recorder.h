// Makes a Trace of what this thread computes. The function runs as it always does, and in as little memory.
#pragma once

#include <thread>
#include <unordered_map>
#include <unordered_set>

#include "replay/trace.h"

namespace mg::replay {

class Recorder final : public kernels::LaunchObserver {
 public:
  struct Listener {
    std::function<int()> line;                       // a number for the user's line that is running
    std::function<void(const std::string&)> refuse;  // hears why the call cannot be replayed, and may raise
  };

  // It listens from now until `stop`.
  Recorder(const Tensors& arguments, Listener listener);
  ~Recorder() override { stop(); }
  void stop();

  static Recorder* current() {
    return kernels::launch_observer ? dynamic_cast<Recorder*>(kernels::launch_observer) : nullptr;
  }

  // The bindings tell it of each tensor that Python hands in, each that gets a Python object, and each draw.
  static void notice(const Tensor& x, bool is_new) {
    if (!listening_.empty()) [[unlikely]]
      tell_all(x, is_new);
  }
  void take_draw(std::shared_ptr<Draw> next);

  // Whether another thread has used any tensor meanwhile.
  bool had_company() const { return !used_elsewhere_.empty(); }

  // The function may reach `x` by name, and not only as an argument.
  void pin(const Tensor& x);
  void pin_offsets() { trace_.pins_offsets = true; }

  void refuse(const std::string& reason);

  // Nothing if the call was refused, or if it began or leaves a history that a later backward pass may need.
  std::optional<Trace> finish(const Tensors& results);

  void launch(std::unique_ptr<kernels::Launch> launch) override;
  void host_reads(const Tensor& x, const char* reader) override;
  void host_wrote(const Tensor& x) override;
  void host_call(kernels::HostCall call, const Tensors& tensors) override;

 private:
  struct Block {
    std::weak_ptr<Storage> storage;
    int64_t first_version;
    bool is_used = false;
    bool is_fixed;  // its values follow from constants alone
  };

  // How a subject was last seen. Weak references keep addresses from being used again.
  struct Sighting {
    Tensor tensor;
    uint64_t storage;
    int64_t offset;
    const Entry* entry;
    bool is_trainable;
    std::weak_ptr<TensorImpl> grad;
    uint64_t grad_storage = 0;
    Layout grad_layout;
  };

  static void tell_all(const Tensor& x, bool is_new);
  void meet(const Tensor& x);
  void meet_new(const Tensor& x);
  bool is_old(const Storage& storage) const { return storage.serial <= last_old_storage_; }
  int buffer_of(const std::shared_ptr<Storage>& storage, bool is_filled);
  Use use_of(const std::shared_ptr<Storage>& storage, const void* data, Access access);
  Place place_of(const Tensor& x);
  void add_source(const Tensor& x, int subject, bool of_grad, bool is_input);
  void add_subject(const Tensor& x, bool is_argument);
  void note_assignments();
  void note_drawn(Step& step) const;
  Output output_for(const Tensors& results, size_t position);

  static inline std::vector<Recorder*>& listening_ = *new std::vector<Recorder*>;  // on any thread
  const std::thread::id thread_ = std::this_thread::get_id();
  std::unordered_set<uint64_t> used_elsewhere_;  // the serial numbers of the storages that other threads have used
  Listener listener_;
  Trace trace_;
  std::vector<Block> blocks_;        // one for each buffer
  std::vector<Sighting> sightings_;  // one for each subject
  std::unordered_map<uint64_t, int> buffer_by_serial_;
  std::unordered_map<const TensorImpl*, std::weak_ptr<TensorImpl>> known_;
  std::unordered_map<const TensorImpl*, int> subject_of_, output_of_, owner_of_grad_;
  std::vector<Draw> first_draws_;  // one for each stream
  std::vector<std::pair<int, Draw>> taken_;
  const uint64_t last_old_storage_ = storages_made;
  bool is_refused_ = false, has_live_history_ = false, has_launched_ = false;
};

}  // namespace mg::replay
