"""The spectra of overlapping windows of a signal, and the way back."""

from __future__ import annotations

from minigrad import fft, ops
from minigrad._deferred import check_values
from minigrad._tensor import Tensor
from minigrad.nn.functional import pad
from minigrad.ops.arguments import op


def _frame_weights(name: str, x: Tensor, n_fft: int, hop: int, length: int | None, window: Tensor | None) -> Tensor:
    """The window, in the middle of `n_fft` samples."""
    length = n_fft if length is None else length
    if hop <= 0 or not 0 < length <= n_fft:
        raise RuntimeError(
            f"{name}: expected hop_length > 0 and 0 < win_length <= n_fft, but got {hop}, {length} and {n_fft}"
        )
    if window is None:
        window = ops.ones(length, dtype=x.dtype.to_real(), device=x.device)
    if window.shape != (length,):
        raise RuntimeError(f"{name}: expected a window of {length} samples, but got shape {list(window.shape)}")
    before = (n_fft - length) // 2
    return window if length == n_fft else pad(window, (before, n_fft - length - before))


@op
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The short-time Fourier transform of [samples] or [batch, samples], as [..., frequencies, frames].

    Frames are `hop_length` apart, by default a quarter of `n_fft`. With `center`, frame t lies around sample
    t * hop_length. A real signal gives only the frequencies up to n_fft // 2, unless `onesided` is False.
    """
    if input.ndim not in (1, 2) or not input.dtype.to_real().is_floating_point:
        raise RuntimeError(f"stft: expected a 1-d or 2-d tensor of floats, but got {input.dtype} {list(input.shape)}")
    hop = n_fft // 4 if hop_length is None else hop_length
    weights = _frame_weights("stft", input, n_fft, hop, win_length, window)
    is_complex = input.is_complex() or weights.is_complex()
    if return_complex is None and not is_complex:
        raise RuntimeError("stft: a real input needs return_complex, which is best set to True")
    if is_complex and onesided:
        raise RuntimeError("stft: the result cannot be onesided if the input or the window is complex")
    if center and align_to_window is not None:
        raise RuntimeError("stft: align_to_window needs center=False")
    if center:
        input = pad(input.unsqueeze(-2), (n_fft // 2, n_fft // 2), pad_mode).squeeze(-2)
    elif align_to_window:
        margin = (n_fft - (win_length or n_fft)) // 2
        input = pad(input, (margin, margin))
    if n_fft > input.size(-1):
        raise RuntimeError(f"stft: n_fft is {n_fft}, but the signal has only {input.size(-1)} samples")
    frames = input.unfold(-1, n_fft, hop) * weights
    transform = fft.fft if is_complex or onesided is False else fft.rfft
    spectra = transform(frames, norm="ortho" if normalized else None).mT
    return ops.view_as_real(spectra) if return_complex is False else spectra


def _overlap_add(frames: Tensor, hop: int) -> Tensor:
    """[..., count, size] summed into one signal, in which the frames start `hop` apart."""
    count, size = frames.shape[-2:]
    length = size + hop * (count - 1)
    places = ops.arange(length, device=frames.device).unfold(0, size, hop).flatten()
    return frames.new_zeros(*frames.shape[:-2], length).index_add(-1, places, frames.flatten(-2))


def _check_coverage(coverage: Tensor) -> None:
    if not coverage.numel() or coverage.abs().min() < 1e-11:
        raise RuntimeError("istft: some samples have no weight in any window; use a smaller hop_length, or center=True")


@op
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft`, with the same options, is nearest to `input`; cut or padded to `length` samples."""
    if not input.is_complex() or input.ndim not in (2, 3) or not input.numel():
        raise RuntimeError(f"istft: expected a 2-d or 3-d complex tensor, but got {input.dtype} {list(input.shape)}")
    hop = n_fft // 4 if hop_length is None else hop_length
    weights = _frame_weights("istft", input, n_fft, hop, win_length, window)
    is_half = input.size(-2) != n_fft if onesided is None else onesided
    if input.size(-2) != (expected := n_fft // 2 + 1 if is_half else n_fft):
        raise RuntimeError(f"istft: expected {expected} frequencies, but got shape {list(input.shape)}")
    if (is_half and return_complex) or (weights.is_complex() and not return_complex):
        raise RuntimeError("istft: return_complex must be False for a onesided input, and True for a complex window")

    frames = (fft.ifft if return_complex else fft.irfft)(input.mT, n_fft, norm="ortho" if normalized else None)
    signal = _overlap_add(frames * weights, hop)
    coverage = _overlap_add(weights.square().expand(input.size(-1), n_fft), hop)
    start = n_fft // 2 if center else 0
    kept = slice(start, len(coverage) - start if length is None else start + length)
    check_values(_check_coverage, coverage[kept].detach())
    signal = signal[..., kept] / coverage[kept]
    return signal if length is None else pad(signal, (0, length - signal.size(-1)))
