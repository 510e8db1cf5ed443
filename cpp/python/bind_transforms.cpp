// Opening and closing transforms, and moving tensors in and out of the innermost. minigrad/func is built on these.
#include "ops/reductions.h"
#include "ops/views.h"
#include "python/binder.h"
#include "python/entry_object.h"
#include "transforms/forward_mode.h"
#include "transforms/vmap.h"

namespace mg::python {
namespace {

constexpr const char* randomness_names[] = {"error", "same", "different"};

int64_t open(Transform* transform) {
  transform->below = std::exchange(interceptor, transform);
  return transform->level;
}

int64_t open_vmap(int64_t size, const std::string& randomness, std::optional<int64_t> level) {
  check<ValueError>(size >= 0, "vmap: the number of samples cannot be ", size);
  const auto found = std::ranges::find(randomness_names, randomness);
  check(found != std::end(randomness_names), "vmap: randomness must be 'error', 'same' or 'different', but got '",
        randomness, "'");
  return open(new Vmap(level ? *level : new_level(), size, Randomness(found - randomness_names)));
}

void close_transform(int64_t level) {
  Interceptor** link = &interceptor;
  while (*link && !((*link)->is_transform && int64_t(static_cast<Transform*>(*link)->level) == level))
    link = &(*link)->below;
  check(*link, "the transform is not open on this thread");
  const std::unique_ptr<Interceptor> removed(std::exchange(*link, (*link)->below));
}

// The innermost transform, which is suspended meanwhile.
template <class Kind>
struct Innermost {
  static Kind& find() {
    Kind* const found = dynamic_cast<Kind*>(innermost_transform());
    check(found, std::is_same_v<Kind, ForwardMode>
                     ? "dual tensors can only be made and unpacked directly inside forward_ad.dual_level()"
                     : "the transform is not open on this thread");
    return *found;
  }
  Kind* operator->() const { return &transform; }

  Kind& transform = find();
  const InterceptorScope suspended{transform.below};
};

Tensor batch(const Tensor& x, int64_t dim) {
  const Innermost<Vmap> vmap;
  check<ValueError>(x.ndim() > 0 && dim >= -x.ndim() && dim < x.ndim() && x.size(dim) == vmap->size, "vmap: dimension ",
                    dim, " of shape ", x.shape(), " does not hold ", vmap->size, " samples");
  return vmap->wrap(move_dim(x, wrap_dim("vmap", dim, x.ndim()), 0));
}

Tensor unbatch(const Tensor& x, int64_t dim) {
  return move_dim(Innermost<Vmap>()->physical(x), 0, wrap_dim("vmap", dim, x.ndim() + 1));
}

Object describe_transform() {
  if (const auto* vmap = dynamic_cast<Vmap*>(innermost_transform())) {
    using Fields = std::tuple<int64_t, int64_t, std::string>;
    return Convert<Fields>::to({vmap->level, vmap->size, randomness_names[int(vmap->randomness)]});
  }
  return Object::borrow(Py_None);
}

OptionalTensors optional(const Tensors& tensors) { return {tensors.begin(), tensors.end()}; }

const Family transforms([](Binder& bind) {
  bind.function("open_vmap(size, randomness, level=None)", "Opens a new vmap, or an old one again. Returns its level.",
                open_vmap);
  bind.function("open_forward_mode()", "Opens a level of forward mode, and returns it.",
                [] { return open(new ForwardMode); });
  bind.function("close_transform(level)", "Closes what one of those opened.", close_transform);
  bind.function("is_transformed()", "Whether a transform is open.", [] { return innermost_transform() != nullptr; });
  bind.function("innermost_vmap()", "The innermost transform's (level, size, randomness), if that is a vmap.",
                describe_transform);
  bind.function("call_outside_transform(function)", "Calls function() with the innermost transform suspended.",
                [](const Object& function) {
                  const Innermost<Transform> suspended;
                  return Object::steal(PyObject_CallNoArgs(function.get()));
                });

  bind.function("batch(input, dim)", "One sample's view of the slices along dim.", batch);
  bind.function("unbatch(input, dim)", "All samples' values, along dim.", unbatch);
  bind.function("is_batched(input)", "Whether the innermost vmap batches the tensor.",
                [](const Tensor& x) { return Innermost<Vmap>()->batches(x); });
  bind.function("all_samples(input)", "The tensor as the tape sees it, with a leading dimension for each vmap.",
                [](const Tensor& x) { return x.unbatched(); });

  bind.function("shares_memory(a, b)", "Whether two tensors look into the same block.", shares_memory);
  bind.function("sum_to(input, shape)", "Undoes broadcasting.", [](const Tensor& x, const Shape& shape) {
    check(broadcasts_to(shape, x.shape()), "a gradient of shape ", x.shape(), " does not fit a tensor of shape ",
          shape);
    return sum_to(x, shape);
  });

  bind.function("make_dual(primal, tangent)", "A view that carries the tangent.",
                [](const Tensor& x, const Tensor& tangent) { return Innermost<ForwardMode>()->make_dual(x, tangent); });
  bind.function("primal_of(input)", "A view without the tangent.",
                [](const Tensor& x) { return Innermost<ForwardMode>()->primal_of(x); });
  bind.function("lend_tangent(input, is_users)", "The tangent, which its caller may keep and write to, or None.",
                [](const Tensor& x, bool is_users) {
                  return OptionalTensor(Innermost<ForwardMode>()->lend_tangent(x, is_users));
                });
  bind.function("forbid_writes(input)", "Has forward mode raise for a write to the tensor's memory.",
                [](const Tensor& x) { Innermost<ForwardMode>()->forbid_writes(x); });
  bind.function("tangent_of(input)", "The tangent, or None for zero.",
                [](const Tensor& x) { return OptionalTensor(Innermost<ForwardMode>()->tangent_of(x)); });
  bind.function("set_tangent(input, tangent, is_argument)", "Gives a result of a Function its tangent.",
                [](const Tensor& x, const OptionalTensor& tangent, bool is_argument) {
                  const Innermost<ForwardMode> mode;
                  if (is_argument && tangent) mode->prepare_write(x);
                  mode->overwrite_tangent(x, tangent.value_or(Tensor()));
                });
  bind.function("hide_tangents(below=None)", "From the levels below one, or from all that are open. Returns the last.",
                [](std::optional<int64_t> below) -> int64_t {
                  return std::exchange(ForwardMode::first_active_level, below ? *below : new_level());
                });
  bind.function("push_forward(results, variables, tangents, create_graph)", "The tangents of recorded results.",
                [](const Tensors& results, const Tensors& inputs, const Tensors& tangents, bool create_graph) {
                  check(inputs.size() == tangents.size(), "expected a tangent for each variable");
                  return optional(push_forward(results, inputs, tangents, create_graph));
                });

  bind.function("variables(values, peers, for_each_sample)", "The values as new points on the tape.", variables);
  bind.function("is_variable(input)", "Whether `variables` gave the tensor.",
                [](const Tensor& x) { return x.unbatched().history().variable != History::Variable::no; });
  bind.function("retire(variables)", "Makes variables constants to any pass that does not ask for them.", retire);
  bind.function("take_carried(input, source)", "Gives a tensor the tangents of the one whose data it has taken.",
                take_carried);
  bind.function("untaped(input)", "The tensor off the tape, with its tangents.", untaped);
  bind.function("is_on_tape(tensors)", "Whether any of them, or of their tangents, requires a gradient.", is_on_tape);
  bind.function("needs_tape(results)", "Whether anything but retired variables behind the results requires a gradient.",
                needs_tape);
});

}  // namespace
}  // namespace mg::python
