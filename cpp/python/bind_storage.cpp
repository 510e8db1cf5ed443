// Memory that is shared with other processes, through a file that each of them maps.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "ops/creation.h"
#include "python/binder.h"
#include "python/gil.h"

namespace mg::python {
namespace {

// The deleter of a shared storage's `lender`.
struct Mapping {
  void operator()(void* data) {
    munmap(data, bytes);
    close(file);
    before.reset();
  }
  int file;
  int64_t bytes;
  std::shared_ptr<void> before;  // where the elements were, if a NumPy array may still point there
};

std::shared_ptr<void> map_file(int64_t theirs, int64_t bytes) {
  bytes = std::max<int64_t>(bytes, 1);
  const int file = fcntl(int(theirs), F_DUPFD_CLOEXEC, 0);
  check(file >= 0, "cannot share memory: ", std::strerror(errno), "; each shared tensor takes one, see `ulimit -n`");
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (data == MAP_FAILED) close(file);
  check<OutOfMemoryError>(data != MAP_FAILED, "out of memory: cannot share ", bytes, " bytes");
  return {data, Mapping{file, bytes, nullptr}};
}

// The storage itself stays, so that every view of it follows.
Tensor move_to_file(const Tensor& x, int64_t file) {
  wait_for_other_kernels();
  check(x.device() == Device::cpu, "only memory on the CPU can be shared");
  read_on_host(x, "share_memory_");
  Storage& storage = x.storage();
  std::shared_ptr<void> mapping = map_file(file, storage.bytes), before = storage.lender;
  std::memcpy(mapping.get(), storage.data, storage.bytes);
  if (!before) before.reset(storage.data, [bytes = storage.bytes](void* p) { deallocate(p, bytes, Device::cpu); });
  if (x.impl()->storage.use_count() > 1) std::get_deleter<Mapping>(mapping)->before = before;
  storage.data = mapping.get();
  storage.lender = std::move(mapping);
  return x;
}

Tensor vector_on_file(int64_t file, int64_t bytes, DType dtype) {
  const std::shared_ptr<void> mapping = map_file(file, bytes);
  auto storage = std::make_shared<Storage>(mapping.get(), bytes, Device::cpu, mapping, false);
  return Tensor(std::make_shared<TensorImpl>(std::move(storage), Layout{{bytes / item_size(dtype)}, {1}}, dtype));
}

const Family storages([](Binder& bind) {
  bind.function("move_to_file(input, file)", "Moves the tensor's memory into an open file of the same size.",
                move_to_file);
  bind.function("file_of(input)", "The open file that holds the tensor's memory, or -1.", [](const Tensor& x) {
    const auto* mapping = std::get_deleter<Mapping>(x.storage().lender);
    return int64_t{mapping ? mapping->file : -1};
  });
  bind.function("vector_on_file(file, bytes, dtype)", "A vector on what `move_to_file` left in an open file.",
                vector_on_file);
});

}  // namespace
}  // namespace mg::python
