// The ops that make a tensor and fill it, each in up to three forms: zeros(2, 3), zeros_like(x) and x.new_zeros(2, 3).
#include "autograd/history.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/memory.h"
#include "ops/random.h"
#include "seam/op.h"
#include "tensor/overlap.h"

namespace mg {
namespace {

// What a new tensor is like unless the keywords say otherwise.
struct Defaults {
  Shape shape;
  std::optional<DType> dtype = {};  // if it follows another tensor's
  Device device = default_device;
  Shape strides = {};  // if it keeps another tensor's order in memory
};

DType natural_dtype(const auto&...) { return default_dtype; }
DType natural_dtype(const Scalar& fill_value) { return fill_value.natural_dtype(); }

const std::string keywords =
    "dtype=None, device=None, requires_grad=False, layout=None, pin_memory=False, memory_format=None)";

// `Extra` is what `fill` takes after the tensor: nothing, a value or a draw.
template <auto fill, class... Extra>
class Factory {
 public:
  // `size` and `extra` spell out those parameters.
  Factory(const std::string& name, const std::string& size, const std::string& extra, const std::string& what)
      : docs_{"A tensor of " + what + ".", "A tensor of " + what + ", with the shape, dtype and device of input.",
              "A tensor of " + what + ", with this one's dtype and device."} {
    const std::string input = size.starts_with('*') ? "input, *, " : "input, ", rest = extra + keywords;
    declare(make, name + "(" + size + rest, name + "_like(" + input + rest, "new_" + name + "(self, " + size + rest);
  }

 private:
  static Tensor make(const Defaults& defaults, Extra... extra, std::optional<DType> dtype, std::optional<Device> device,
                     bool requires_grad, const std::optional<std::string>& layout, bool /* pin_memory */,
                     const MemoryFormat& format) {
    check<NotImplementedError>(!layout || layout == "strided", "minigrad has only strided tensors");
    const DType type = dtype.value_or(defaults.dtype.value_or(natural_dtype(extra...)));
    const Device place = device.value_or(defaults.device);
    const Tensor out =
        in_format(defaults.strides.empty() ? empty(defaults.shape, type, place)
                                           : empty_strided(defaults.shape, defaults.strides, type, place),
                  format);
    fill(out, extra...);
    if (requires_grad) set_requires_grad(out, true);
    return out;
  }

  template <class... Rest>
  void declare(Tensor (*)(const Defaults&, Rest...), std::string plain, std::string like, std::string method) {
    ops_[0].emplace([](const Shape& size, Rest... rest) { return make({size}, rest...); },
                    Declaration{plain, docs_[0].c_str(), "", is_composed | function_only});
    ops_[1].emplace(
        [](const Tensor& x, Rest... rest) {
          return make({x.shape(), x.dtype(), x.device(), !x.is_contiguous() && is_dense(x) ? x.strides() : Shape{}},
                      rest...);
        },
        Declaration{like, docs_[1].c_str(), "", is_composed | function_only});
    if constexpr (!(std::is_same_v<Extra, Draw> || ...))
      ops_[2].emplace(
          [](const Tensor& x, const Shape& size, Rest... rest) { return make({size, x.dtype(), x.device()}, rest...); },
          Declaration{method, docs_[2].c_str(), "", is_composed | method_only});
  }

  std::string docs_[3];
  std::optional<Op> ops_[3];
};

void leave_as_is(const Tensor&) {}
void fill_with_zeros(const Tensor& out) { fill_elements(out, 0); }
void fill_with_ones(const Tensor& out) { fill_elements(out, 1); }
void fill_with(const Tensor& out, Scalar value) { value.check_fits("full", out.dtype()), fill_elements(out, value); }
void fill_uniformly(const Tensor& out, Draw draw) { uniform_(out, 0, 1, draw); }
void fill_normally(const Tensor& out, Draw draw) { normal_(out, 0, 1, draw); }

const Factory<leave_as_is> empty_ops{"empty", "*size, ", "", "whatever its memory last held"};
const Factory<fill_with_zeros> zeros_ops{"zeros", "*size, ", "", "zeros"};
const Factory<fill_with_ones> ones_ops{"ones", "*size, ", "", "ones"};
const Factory<fill_with, Scalar> full_ops{"full", "size, ", "fill_value, ", "one repeated value"};
const Factory<fill_uniformly, Draw> rand_ops{"rand", "*size, ", "generator=None, ", "uniform samples from [0, 1)"};
const Factory<fill_normally, Draw> randn_ops{"randn", "*size, ", "generator=None, ", "standard normal samples"};

}  // namespace
}  // namespace mg
