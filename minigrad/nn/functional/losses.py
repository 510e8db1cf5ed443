"""Loss functions.

`reduction` is "none" for a loss per element or sample, "sum" or "mean". The deprecated `size_average` and `reduce`
override it, as in PyTorch.
"""

import warnings

from minigrad import _C
from minigrad._deferred import check_values, require
from minigrad._seam import op
from minigrad._tensor import Tensor
from minigrad._types import DTYPES

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "hinge_loss",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "multi_margin_loss",
    "nll_loss",
    "smooth_l1_loss",
]

Flag = bool | None


def chosen_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """`reduction`, unless one of the two deprecated arguments is given. "elementwise_mean" is an old name."""
    if size_average is None and reduce is None:
        return "mean" if reduction == "elementwise_mean" else reduction
    reduction = "none" if reduce not in (None, True) else "sum" if size_average not in (None, True) else "mean"
    warnings.warn(f"size_average and reduce are deprecated; use reduction='{reduction}'", stacklevel=3)
    return reduction


def _reduce(losses: Tensor, reduction: str) -> Tensor:
    if reduction == "mean":
        return losses.mean()
    if reduction == "sum":
        return losses.sum()
    if reduction == "none":
        return losses
    raise ValueError(f"{reduction} is not a valid value for reduction; use 'none', 'mean' or 'sum'")


def _check_shape(op: str, input: Tensor, other: Tensor, name: str = "target") -> None:
    if other.shape != input.shape:
        raise ValueError(f"{op}: the {name}'s shape {list(other.shape)} must be the input's, {list(input.shape)}")


def _check_values(op: str, values: Tensor, valid: Tensor, rule: str, error: type[Exception] = RuntimeError) -> None:
    require(valid, values, lambda value: error(f"{op}: {rule}, but got {value}"))


def _check_class_weight(op: str, weight: Tensor, classes: int) -> None:
    if weight.shape != (classes,):
        raise RuntimeError(
            f"{op}: expected one weight for each of the {classes} classes, but got shape {list(weight.shape)}"
        )


def _scaled(op: str, losses: Tensor, weight: Tensor | None) -> Tensor:
    """`losses` times a weight that broadcasts to them."""
    if weight is None:
        return losses
    scaled = losses * weight
    if scaled.shape != losses.shape:
        raise RuntimeError(f"{op}: a weight of shape {list(weight.shape)} does not broadcast to {list(losses.shape)}")
    return scaled


# ---- Classification ----


@op
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy of logits [C], [N, C] or [N, C, ...] against class indices or class probabilities.

    Indices have the input's shape without the C, and probabilities have all of it. `weight` weighs each class. With
    indices, a mean divides by the total weight of the targets other than `ignore_index`. `label_smoothing` moves that
    share of each target to the uniform distribution.
    """
    if size_average is not None or reduce is not None:
        reduction = chosen_reduction(size_average, reduce, reduction)
    if not (isinstance(target, Tensor) and target.is_floating_point() and target.shape == input.shape):
        return _C.cross_entropy(input, target, weight, ignore_index, reduction, label_smoothing)

    if ignore_index >= 0:
        raise RuntimeError("cross_entropy: ignore_index needs class indices, but the target holds probabilities")
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"cross_entropy: label_smoothing must be between 0.0 and 1.0, but got {label_smoothing}")
    dim = 0 if input.ndim == 1 else 1
    log_probabilities, classes = input.log_softmax(dim), input.size(dim)
    if label_smoothing > 0 and classes > 0:
        target = target * (1 - label_smoothing) + label_smoothing / classes
    if weight is not None:
        _check_class_weight("cross_entropy", weight, classes)
        target = target * weight.reshape(classes, *[1] * (input.ndim - 2))
    return _reduce(-(log_probabilities * target).sum(dim), reduction)


@op
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`cross_entropy` against class indices, for an input that already holds log-probabilities."""
    return _C.nll_loss(input, target, weight, ignore_index, chosen_reduction(size_average, reduce, reduction))


@op
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """-target * log(input) - (1 - target) * log(1 - input), for probabilities. Each logarithm is at least -100."""
    op = "binary_cross_entropy"
    _check_shape(op, input, target)
    if target.dtype != input.dtype or not input.is_floating_point():
        raise RuntimeError(f"{op}: expected one floating dtype, but got {input.dtype} and a {target.dtype} target")
    losses = _C.bernoulli_loss(input, target)

    def check(largest: Tensor, *both: Tensor) -> None:
        if (largest.amax() if largest.ndim else largest).isnan():  # NaN marks a value outside [0, 1]
            for name, x in zip(("input", "target"), both, strict=True):
                _check_values(op, x, (x >= 0) & (x <= 1), f"all elements of {name} should be between 0 and 1")

    if losses.numel() > 0:
        check_values(check, losses.detach().amax(), input, target)
    return _reduce(_scaled(op, losses, weight), chosen_reduction(size_average, reduce, reduction))


@op
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of sigmoid(input), accurate for any logit. `pos_weight` weighs the positive term."""
    op = "binary_cross_entropy_with_logits"
    _check_shape(op, input, target)
    if pos_weight is None:
        losses = _C.logistic_loss(input, target)
    else:
        losses = (target - 1) * _C.logsigmoid(-input) - _scaled(op, target * _C.logsigmoid(input), pos_weight)
    return _reduce(_scaled(op, losses, weight), chosen_reduction(size_average, reduce, reduction))


@op
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """target * (log(target) - input), where `input` holds log-probabilities, as does `target` if `log_target`.

    The reduction "batchmean" divides the sum by the batch size, which gives the mean Kullback-Leibler divergence.
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    if not (input.is_floating_point() and target.is_floating_point()):
        raise RuntimeError(f"kl_div: expected floating tensors, but got {input.dtype} and {target.dtype}")
    if log_target:
        losses = target.exp() * (target - input)
    else:
        losses = target * (_C.where(target == 0, 1, target).log() - input)  # 0 log 0 is 0
    if reduction == "batchmean":
        return losses.sum() / (input.size(0) if input.ndim else 1)
    return _reduce(losses, reduction)


@op
def hinge_loss(input: Tensor, target: Tensor, margin: float = 1.0, reduction: str = "mean") -> Tensor:
    """max(0, margin - target * input), for scores and labels of -1 or +1 in the same shape.

    A score that lies exactly on the margin still has a gradient, so with `margin=0` SGD is the perceptron's rule.
    """
    _check_shape("hinge_loss", input, target)
    signs = _C.cast(target, input.dtype)
    _check_values("hinge_loss", target, signs.abs() == 1, "labels must be -1 or +1", ValueError)
    shortfalls = margin - signs * input
    return _reduce(_C.where(shortfalls < 0, 0, shortfalls), reduction)


@op
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The sum over the wrong classes c of max(0, margin - input[target] + input[c]) ** p, over the class count."""
    op = "multi_margin_loss"
    if p not in (1, 2):
        raise ValueError(f"{op}: p must be 1 or 2, but got {p}")
    if weight is not None and weight.ndim != 1:
        raise ValueError(f"{op}: weight must be one-dimensional, but got shape {list(weight.shape)}")
    samples, classes = (1, 1, *input.shape)[-2:]
    if input.ndim > 2 or classes == 0 or target.ndim > 1 or target.numel() != samples:
        raise RuntimeError(
            f"{op}: expected scores [N, C] with C > 0 and a target [N], but got shapes {list(input.shape)} and"
            f" {list(target.shape)}"
        )
    if target.dtype != DTYPES["int64"]:
        raise RuntimeError(f"{op}: class indices must be int64, but the target is {target.dtype}")
    _check_values(op, target, (target >= 0) & (target < classes), f"targets must be in [0, {classes})")

    scores, labels = input.reshape(samples, classes), target.reshape(samples, 1)
    is_label = labels == _C.arange(0, 1, classes, target.dtype, target.device)
    shortfalls = _C.where(is_label, 0, (scores - (scores.gather(1, labels) - margin)).relu())
    losses = (shortfalls if p == 1 else shortfalls.square()).mean(1).reshape(target.shape)
    if weight is not None:
        _check_class_weight(op, weight, classes)
        losses = losses * weight[target]
    return _reduce(losses, chosen_reduction(size_average, reduce, reduction))


# ---- Regression ----


def _check_pair(op: str, input: Tensor, target: Tensor, weight: Tensor | None = None) -> None:
    if target.shape != input.shape:
        warnings.warn(
            f"{op}: the target's shape {list(target.shape)} differs from the input's, {list(input.shape)}; they will be"
            " broadcast, which is seldom what is meant",
            stacklevel=3,
        )
    if weight is not None:
        _check_shape(op, input, weight, "weight")


def _reduce_weighted(losses: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    if weight is None:
        return _reduce(losses, reduction)
    return (losses * weight).sum() / weight.sum() if reduction == "mean" else _reduce(losses * weight, reduction)


@op
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """(input - target) ** 2. With a `weight` for each element, a mean divides by the total weight."""
    _check_pair("mse_loss", input, target, weight)
    losses = _C.squared_error(input, target)
    return _reduce_weighted(losses, weight, chosen_reduction(size_average, reduce, reduction))


@op
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """|input - target|. With a `weight` for each element, a mean divides by the total weight."""
    _check_pair("l1_loss", input, target, weight)
    losses = (input - target).abs()
    return _reduce_weighted(losses, weight, chosen_reduction(size_average, reduce, reduction))


@op
def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """Half the squared error up to an error of `delta`, and linear beyond it. A mean divides by the element count."""
    if not delta > 0:
        raise RuntimeError(f"huber_loss: delta must be positive, but got {delta}")
    _check_pair("huber_loss", input, target, weight)
    losses = _C.huber(input - target, delta)
    return _reduce(_scaled("huber_loss", losses, weight), reduction)


@op
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """`huber_loss` with delta = `beta`, divided by `beta`. It becomes `l1_loss` as `beta` goes to zero."""
    if not beta >= 0:
        raise RuntimeError(f"smooth_l1_loss: beta must not be negative, but got {beta}")
    _check_pair("smooth_l1_loss", input, target)
    errors = input - target
    reduction = chosen_reduction(size_average, reduce, reduction)
    return _reduce(_C.huber(errors, beta), reduction) / beta if beta > 0 else _reduce(errors.abs(), reduction)
