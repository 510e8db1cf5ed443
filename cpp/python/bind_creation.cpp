// The ops that make a tensor and fill it, each in up to three forms: zeros(2, 3), zeros_like(x) and x.new_zeros(2, 3).
#include "autograd/history.h"
#include "ops/copies.h"
#include "ops/creation.h"
#include "ops/random.h"
#include "ops/views.h"
#include "python/binder.h"
#include "python/generator.h"
#include "tensor/overlap.h"

namespace mg::python {
namespace {

// An order of elements in memory, by PyTorch's name for it. It never changes a tensor's values.
using MemoryFormat = std::optional<std::string>;

// `x` itself if its elements are in that order, and otherwise a copy in which they are.
Tensor in_format(const Tensor& x, const MemoryFormat& format) {
  if (!format || format == "preserve_format") return x;
  if (format == "contiguous_format") return contiguous(x);
  check<ValueError>(format == "channels_last", "unknown memory_format '", *format, "'");
  check(x.ndim() == 4, "channels_last needs a tensor with 4 dimensions, but got shape ", x.shape());
  const Tensor pixels = permute(x, {0, 2, 3, 1});
  return pixels.is_contiguous() ? x : permute(contiguous(pixels), {0, 3, 1, 2});
}

// What a new tensor is like unless the keywords say otherwise.
struct Defaults {
  Shape shape;
  DType dtype = default_dtype;
  Device device = default_device;
  Shape strides = {};  // if it keeps another tensor's order in memory
};

Defaults like(const Tensor& x, const Shape& shape) { return {shape, x.dtype(), x.device()}; }

const std::string keywords =
    "dtype=None, device=None, requires_grad=False, layout=None, pin_memory=False, memory_format=None)";

// A function of `Leading` and those keywords.
template <class... Leading>
Callable maker(auto defaults_for, auto fill) {
  return [=](const Leading&... leading, std::optional<DType> dtype, std::optional<Device> device, bool requires_grad,
             const std::optional<std::string>& layout, bool /* pin_memory */, const MemoryFormat& format) {
    check<NotImplementedError>(!layout || layout == "strided", "minigrad has only strided tensors");
    const Defaults defaults = defaults_for(leading...);
    const DType type = dtype.value_or(defaults.dtype);
    const Device place = device.value_or(defaults.device);
    const Tensor out =
        in_format(defaults.strides.empty() ? empty(defaults.shape, type, place)
                                           : empty_strided(defaults.shape, defaults.strides, type, place),
                  format);
    fill(out, std::get<sizeof...(Leading) - 1>(std::tie(leading...)));
    if (requires_grad) set_requires_grad(out, true);
    return out;
  };
}

// `fill(out, last)` also gets the last of the leading parameters, which is the value or the draw if there is one.
// `extra` spells out that parameter.
template <class... Extra>
void bind_forms(Binder& bind, const std::string& name, const std::string& size, const std::string& extra,
                const std::string& what, auto fill) {
  const auto plain = [](const Shape& shape, const Extra&... extras) {
    if constexpr ((std::is_same_v<Extra, Scalar> || ...)) return Defaults{shape, extras.natural_dtype()...};
    return Defaults{shape};
  };
  bind.package_op(name + "(" + size + extra + keywords, ("A tensor of " + what + ".").c_str(),
                  maker<Shape, Extra...>(plain, fill));
  bind.export_name(name);

  const std::string input = size.starts_with('*') ? "input, *, " : "input, ";
  bind.package_op(name + "_like(" + input + extra + keywords,
                  ("A tensor of " + what + ", with the shape, dtype and device of input.").c_str(),
                  maker<Tensor, Extra...>(
                      [](const Tensor& x, const Extra&...) {
                        return Defaults{x.shape(), x.dtype(), x.device(),
                                        !x.is_contiguous() && is_dense(x) ? x.strides() : Shape{}};
                      },
                      fill));
  bind.export_name(name + "_like");

  if constexpr (!(std::is_same_v<Extra, Draw> || ...)) {
    const auto inherited = [](const Tensor& x, const Shape& shape, const Extra&...) { return like(x, shape); };
    bind.method("new_" + name + "(self, " + size + extra + keywords,
                ("A tensor of " + what + ", with this one's dtype and device.").c_str(),
                maker<Tensor, Shape, Extra...>(inherited, fill));
  }
}

const Family creation([](Binder& bind) {
  bind_forms(bind, "empty", "*size, ", "", "whatever its memory last held", [](const Tensor&, const auto&) {});
  bind_forms(bind, "zeros", "*size, ", "", "zeros", [](const Tensor& out, const auto&) { fill_elements(out, 0); });
  bind_forms(bind, "ones", "*size, ", "", "ones", [](const Tensor& out, const auto&) { fill_elements(out, 1); });
  bind_forms<Scalar>(bind, "full", "size, ", "fill_value, ", "one repeated value", [](const Tensor& out, Scalar value) {
    value.check_fits("full", out.dtype());
    fill_elements(out, value);
  });
  bind_forms<Draw>(bind, "rand", "*size, ", "generator=None, ", "uniform samples from [0, 1)",
                   [](const Tensor& out, Draw draw) { uniform_(out, 0, 1, draw); });
  bind_forms<Draw>(bind, "randn", "*size, ", "generator=None, ", "standard normal samples",
                   [](const Tensor& out, Draw draw) { normal_(out, 0, 1, draw); });
  bind.function("set_default_device(device)", "Sets where these ops put their results unless told otherwise.",
                [](Device device) { default_device = device; });
  bind.function("get_default_device()", "Where new tensors live unless `device=` says otherwise.",
                [] { return default_device; });
  bind.function("arange(start, step, count, dtype, device)", "Evenly spaced values.", arange);
});

const Family formats([](Binder& bind) {
  bind.op("clone(input, *, memory_format=None)", "A copy with memory of its own, through which gradients flow.",
          [](const Tensor& x, const MemoryFormat& format) { return in_format(clone(x), format); });
  bind.method(
      "contiguous(self, *, memory_format=None)", "The tensor in row-major order: itself, or a copy.",
      [](const Tensor& x, const MemoryFormat& format) { return format ? in_format(x, format) : contiguous(x); });
  bind.method("is_contiguous(self, *, memory_format=None)", "Whether the elements lie in row-major order with no gaps.",
              [](const Tensor& x, const MemoryFormat& format) {
                if (format != "channels_last") return x.is_contiguous();
                return x.ndim() == 4 && permute(detach(x), {0, 2, 3, 1}).is_contiguous();
              });
});

}  // namespace
}  // namespace mg::python
