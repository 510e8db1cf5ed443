// Every elementwise op, one per line: X(definition, name, how Python sees it, Python's parameters, docstring, twin).
//
// A line makes `name(...)` and `name.in_place(...)` callable in C++, compiles the op's kernels, and declares both
// forms:
//   method    minigrad.name(x, ...), x.name(...) and x.name_(...)
//   function  _C.name(x, ...) and _C.name_(x, ...), for minigrad.nn.functional to call
//   none      only rules, operators and options.cpp call it
// The twin is optional; see seam/op.h.
#pragma once

// clang-format off
#define MG_ELEMENTWISE_OPS(X) \
  /* arithmetic.h */ \
  X(Add, add, none, "a, b", "a + b.") \
  X(Sub, sub, none, "a, b", "a - b.") \
  X(AddScaled, add_scaled, none, "a, b, alpha", "a + alpha * b.", "a + alpha * b") \
  X(Mul, mul, method, "input, other", "The product of each pair of elements.") \
  X(MulNonzero, mul_nonzero, none, "a, b", "a * b, or 0 where b is 0.", "torch.where(b == 0, 0, a * b)") \
  X(Div, div, none, "a, b", "a / b.") \
  X(Neg, neg, method, "input", "The negative of each element.") \
  X(Reciprocal, reciprocal, method, "input", "One over each element.") \
  X(Square, square, method, "input", "The square of each element.") \
  X(Sqrt, sqrt, method, "input", "The square root of each element.") \
  X(Rsqrt, rsqrt, method, "input", "One over the square root of each element.") \
  X(Pow, pow, none, "a, b", "a to the power b.") \
  X(Lerp, lerp, method, "input, end, weight", "input + weight * (end - input).") \
  X(Addcmul, addcmul, method, "input, tensor1, tensor2, *, value=1", "input + value * tensor1 * tensor2.", \
    "input + value * tensor1 * tensor2") \
  X(Addcdiv, addcdiv, method, "input, tensor1, tensor2, *, value=1", "input + value * tensor1 / tensor2.", \
    "input + value * tensor1 / tensor2") \
  /* complex.h */ \
  X(Conjugate, conjugate, function, "input", "The conjugate of each complex number.", "input.conj_physical()") \
  X(Modulus, modulus, none, "a, b", "The magnitude of a + ib.", "torch.complex(a, b).abs()") \
  X(Hypot, hypot, method, "input, other", "sqrt(input^2 + other^2), without overflow in the squares.") \
  /* rounding.h */ \
  X(Floor, floor, method, "input", "Rounds each element down.") \
  X(Ceil, ceil, method, "input", "Rounds each element up.") \
  X(Trunc, trunc, method, "input", "Rounds each element toward zero.") \
  X(Round, round, none, "a", "The nearest integer.") \
  X(Sign, sign, method, "input", "-1, 0 or 1, by the sign of each element.") \
  X(FloorDivide, floor_divide, method, "input, other", "The quotient, rounded down.", \
    "torch.div(input, other, rounding_mode='floor')") \
  X(TruncDivide, trunc_divide, none, "a, b", "The quotient, rounded toward zero.", "torch.div(a, b, rounding_mode='trunc')") \
  X(Remainder, remainder, method, "input, other", "The remainder of floor division, which has the sign of other.") \
  /* transcendental.h */ \
  X(Exp, exp, method, "input", "e to the power of each element.") \
  X(Expm1, expm1, method, "input", "exp(input) - 1, accurate near zero.") \
  X(Log, log, method, "input", "The natural logarithm of each element.") \
  X(Log1p, log1p, method, "input", "log(1 + input), accurate near zero.") \
  X(Log2, log2, method, "input", "The base-2 logarithm of each element.") \
  X(Log10, log10, method, "input", "The base-10 logarithm of each element.") \
  X(Sin, sin, method, "input", "The sine of each element.") \
  X(Cos, cos, method, "input", "The cosine of each element.") \
  X(Tan, tan, method, "input", "The tangent of each element.") \
  X(Asin, asin, method, "input", "The inverse sine of each element.") \
  X(Acos, acos, method, "input", "The inverse cosine of each element.") \
  X(Atan, atan, method, "input", "The inverse tangent of each element.") \
  X(Atan2, atan2, method, "input, other", "The angle of the point whose y is input and whose x is other.") \
  X(Sinh, sinh, method, "input", "The hyperbolic sine of each element.") \
  X(Cosh, cosh, method, "input", "The hyperbolic cosine of each element.") \
  X(Erf, erf, method, "input", "The error function of each element.") \
  /* special.h */ \
  X(Asinh, asinh, method, "input", "The inverse hyperbolic sine of each element.") \
  X(Acosh, acosh, method, "input", "The inverse hyperbolic cosine of each element.") \
  X(Atanh, atanh, method, "input", "The inverse hyperbolic tangent of each element.") \
  X(Sinc, sinc, method, "input", "sin(pi * input) / (pi * input), and 1 at 0.") \
  X(LogAddExp, logaddexp, method, "input, other", "log(exp(input) + exp(other)), without overflow.") \
  X(Xlogy, xlogy, method, "input, other", "input * log(other), and 0 where input is 0.") \
  X(Xlog1py, xlog1py, function, "input, other", "input * log1p(other), and 0 where input is 0.", "torch.special.xlog1py(input, other)") \
  X(Entr, entr, function, "input", "-input * log(input); 0 at 0, and -inf below it.", "torch.special.entr(input)") \
  X(Erfc, erfc, method, "input", "1 - erf(input), accurate in the tail.") \
  X(Erfcx, erfcx, function, "input", "exp(input^2) * erfc(input), without overflow.", "torch.special.erfcx(input)") \
  X(Erfinv, erfinv, method, "input", "The inverse of erf.") \
  X(Ndtri, ndtri, function, "input", "The standard normal quantile of each probability.", "torch.special.ndtri(input)") \
  X(LogNdtr, log_ndtr, function, "input", "The logarithm of the standard normal distribution function.", "torch.special.log_ndtr(input)") \
  X(Lgamma, lgamma, method, "input", "The logarithm of the size of the gamma function.") \
  X(Digamma, digamma, method, "input", "The derivative of lgamma.") \
  X(Trigamma, trigamma, function, "input", "The derivative of digamma.", "torch.polygamma(1, input)") \
  X(Zeta, zeta, function, "input, other", "The sum of (other + k)^-input over k = 0, 1, ...", "torch.special.zeta(input, other)") \
  X(Gammainc, gammainc, function, "input, other", \
    "The regularised lower incomplete gamma function: the chance that a Gamma(input, 1) variable is below other.", \
    "torch.special.gammainc(input, other)") \
  X(Gammaincc, gammaincc, function, "input, other", "1 - gammainc, without losing the digits of a small result.", \
    "torch.special.gammaincc(input, other)") \
  X(I0, i0, method, "input", "The modified Bessel function of the first kind and order 0.") \
  X(I1, i1, function, "input", "The modified Bessel function of the first kind and order 1.", "torch.special.i1(input)") \
  X(I0e, i0e, function, "input", "exp(-|input|) * i0(input), without overflow.", "torch.special.i0e(input)") \
  X(I1e, i1e, function, "input", "exp(-|input|) * i1(input), without overflow.", "torch.special.i1e(input)") \
  /* bits.h */ \
  X(Signbit, signbit, method, "input", "Where the sign bit is set, as it is in -0.") \
  X(Copysign, copysign, method, "input, other", "The size of input with the sign of other.") \
  X(Nextafter, nextafter, method, "input, other", "The next float after input, toward other.") \
  X(Fmax, fmax, method, "input, other", "The larger of each pair of elements; NaN loses.") \
  X(Fmin, fmin, method, "input, other", "The smaller of each pair of elements; NaN loses.") \
  X(Gcd, gcd, method, "input, other", "The greatest common divisor of each pair of integers.") \
  X(ShiftLeft, bitwise_left_shift, method, "input, other", "input << other.") \
  X(ShiftRight, bitwise_right_shift, method, "input, other", "input >> other, which keeps the sign.") \
  /* activations.h */ \
  X(Relu, relu, method, "input", "max(input, 0).") \
  X(ReluBackward, relu_backward, none, "a, b", "The rule of relu.", "aten.threshold_backward(a, b, 0)") \
  X(Sigmoid, sigmoid, method, "input", "1 / (1 + exp(-input)).") \
  X(SigmoidBackward, sigmoid_backward, none, "a, b", "The rule of sigmoid.", "aten.sigmoid_backward(a, b)") \
  X(Tanh, tanh, method, "input", "The hyperbolic tangent of each element.") \
  X(TanhBackward, tanh_backward, none, "a, b", "The rule of tanh.", "aten.tanh_backward(a, b)") \
  X(LeakyRelu, leaky_relu, function, "input, negative_slope=0.01", "input where it is positive, else scaled down.") \
  X(LeakyReluBackward, leaky_relu_backward, none, "a, b, slope", "The rule of leaky_relu.", "torch.where(b > 0, a, a * slope)") \
  X(Elu, elu, function, "input, alpha=1.0", "input where it is positive, else alpha * (exp(input) - 1).") \
  X(Gelu, gelu, function, "input", "input times the standard normal distribution function at input.") \
  X(GeluBackward, gelu_backward, none, "a, b", "The rule of gelu.", "aten.gelu_backward(a, b)") \
  X(TanhGelu, tanh_gelu, function, "input", "gelu, with the distribution function estimated by tanh of a cubic.", \
    "F.gelu(input, approximate='tanh')") \
  X(TanhGeluBackward, tanh_gelu_backward, none, "a, b", "The rule of tanh_gelu.", "aten.gelu_backward(a, b, approximate='tanh')") \
  X(Silu, silu, function, "input", "input * sigmoid(input).") \
  X(SiluBackward, silu_backward, none, "a, b", "The rule of silu.", "pull_back(F.silu, b, a)") \
  X(Softplus, softplus, function, "input, beta=1.0, threshold=20.0", "log(1 + exp(beta * input)) / beta.") \
  X(LogSigmoid, logsigmoid, function, "input", "log(sigmoid(input)), without overflow.") \
  X(Hardtanh, hardtanh, function, "input, min_val=-1.0, max_val=1.0", "Clamps, with no gradient at the bounds.") \
  X(HardtanhBackward, hardtanh_backward, none, "a, b, low, high", "The rule of hardtanh.", "aten.hardtanh_backward(a, b, float(low), float(high))") \
  X(Hardshrink, hardshrink, function, "input, lambd=0.5", "0 where |input| is at most lambd, else input.") \
  X(Softshrink, softshrink, function, "input, lambd=0.5", "input moved toward 0 by lambd, and no further than 0.") \
  X(Hardsigmoid, hardsigmoid, function, "input", "clamp(input / 6 + 1 / 2, 0, 1).") \
  X(Hardswish, hardswish, function, "input", "input * hardsigmoid(input).") \
  X(HardswishBackward, hardswish_backward, none, "a, b", "The rule of hardswish.", "aten.hardswish_backward(a, b)") \
  /* losses.h */ \
  X(BernoulliLoss, bernoulli_loss, function, "input, target", "Binary cross-entropy; NaN outside [0, 1].", \
    "F.binary_cross_entropy(*torch.broadcast_tensors(input, target), reduction='none')") \
  X(LogisticLoss, logistic_loss, function, "input, target", "Binary cross-entropy of sigmoid(input).", \
    "F.binary_cross_entropy_with_logits(*torch.broadcast_tensors(input, target), reduction='none')") \
  X(SquaredError, squared_error, function, "input, target", "(input - target)^2.", \
    "(input - target).square()") \
  X(Huber, huber, function, "input, delta", "input^2 / 2 up to delta, and linear beyond it.", \
    "F.huber_loss(input, torch.zeros_like(input), 'none', float(delta))") \
  /* selection.h */ \
  X(Where, where, none, "a, b, c", "b where a holds, else c.") \
  X(Abs, abs, method, "input", "The absolute value of each element.") \
  X(Maximum, maximum, method, "input, other", "The larger of each pair of elements; NaN wins.") \
  X(Minimum, minimum, method, "input, other", "The smaller of each pair of elements; NaN wins.") \
  X(ClampMin, clamp_min, none, "a, low", "At least low.") \
  X(ClampMax, clamp_max, none, "a, high", "At most high.") \
  X(Clamp, clamp, none, "a, low, high", "From low to high.") \
  X(NanToNum, nan_to_num, none, "a, nan, high, low", "Replaces what is not finite.") \
  /* logic.h */ \
  X(Eq, eq, method, "input, other", "Where input == other.") \
  X(Ne, ne, method, "input, other", "Where input != other.") \
  X(Lt, lt, method, "input, other", "Where input < other.") \
  X(Le, le, method, "input, other", "Where input <= other.") \
  X(Gt, gt, method, "input, other", "Where input > other.") \
  X(Ge, ge, method, "input, other", "Where input >= other.") \
  X(IsNan, isnan, method, "input", "Where input is NaN.") \
  X(IsInf, isinf, method, "input", "Where input is infinite.") \
  X(IsFinite, isfinite, method, "input", "Where input is neither infinite nor NaN.") \
  X(LogicalNot, logical_not, method, "input", "Where input is zero.") \
  X(LogicalAnd, logical_and, method, "input, other", "Where neither is zero.") \
  X(LogicalOr, logical_or, method, "input, other", "Where either is not zero.") \
  X(BitwiseNot, bitwise_not, method, "input", "Flips each bit.") \
  X(BitwiseAnd, bitwise_and, method, "input, other", "The bits that are set in both.") \
  X(BitwiseOr, bitwise_or, method, "input, other", "The bits that are set in either.") \
  X(BitwiseXor, bitwise_xor, method, "input, other", "The bits that are set in exactly one.")
// clang-format on
