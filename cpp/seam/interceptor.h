// The stack of interceptors, which sees every call of a primitive op, whether Python or a rule makes it.
#pragma once

#include <utility>

#include "seam/value.h"

namespace mg {

class Op;

struct Interceptor {
  virtual ~Interceptor() = default;

  // Gives the result of a call. Meanwhile, the ops that it calls reach only the interceptors below it, so
  // `op.dispatch(arguments)` passes the call on.
  virtual Value call(const Op& op, Arguments arguments) = 0;

  Interceptor* below = nullptr;
  bool is_transform = false;      // its tensors carry more than kernels can see, such as a batch or a tangent
  bool opens_fused_ops = false;   // it wants fused ops to run as their parts
  void* python_object = nullptr;  // which also hears of scopes; see minigrad/_seam.py
};

// The next to see a call on this thread. It is null in the body of a primitive.
inline thread_local constinit Interceptor* interceptor = nullptr;

// Makes `top`, which may be null, the next to see a call until the end of the scope.
class InterceptorScope {
 public:
  explicit InterceptorScope(Interceptor* top) : outer_(std::exchange(interceptor, top)) {}
  InterceptorScope(const InterceptorScope&) = delete;
  ~InterceptorScope() { interceptor = outer_; }

 private:
  Interceptor* outer_;
};

// any_interceptor(&Interceptor::is_transform)
inline bool any_interceptor(bool Interceptor::* flag) {
  for (const Interceptor* next = interceptor; next; next = next->below)
    if (next->*flag) return true;
  return false;
}

}  // namespace mg
