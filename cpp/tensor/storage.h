// A block of memory that tensors view, and the count of writes to it.
#pragma once

#include <memory>

#include "tensor/allocator.h"

namespace mg {

inline uint64_t storages_made = 0;

struct Storage {
  Storage(int64_t bytes, Device device) : data(allocate(bytes, device)), bytes(bytes), device(device) {}

  // Memory of another library, which stays valid for as long as `lender` lives.
  Storage(void* data, int64_t bytes, Device device, std::shared_ptr<void> lender, bool read_only)
      : data(data), bytes(bytes), device(device), read_only(read_only), lender(std::move(lender)) {}

  Storage(const Storage&) = delete;
  ~Storage() {
    if (!lender) deallocate(data, bytes, device);
  }

  void* data;  // only a replay's placeholders and share_memory_ move it
  const uint64_t serial = ++storages_made;
  const int64_t bytes;
  const Device device;
  const bool read_only = false;
  std::shared_ptr<void> lender;

  // Each in-place op raises the version, so that a rule notices when a tensor that it saved has been overwritten.
  int64_t version = 0;
  const char* last_writer = "";
  std::string last_writer_source;  // the user's file and line, known only under an observer
};

}  // namespace mg
