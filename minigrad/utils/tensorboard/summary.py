"""Numbers, images and text as TensorBoard's messages."""

from __future__ import annotations

import io
import wave
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tensorboard.compat.proto import graph_pb2, summary_pb2
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2
from tensorboard.plugins.pr_curve import metadata as pr_curve_metadata
from tensorboard.plugins.text import metadata as text_metadata
from tensorboard.util.tensor_util import make_tensor_proto

from minigrad._tensor import Tensor

Summary: Any = summary_pb2.Summary

_POSITIVE_EDGES = 1e-12 * 1.1 ** np.arange(774)  # TensorFlow's, up to 1e20
_DEFAULT_EDGES = np.concatenate([-_POSITIVE_EDGES[::-1], [0], _POSITIVE_EDGES])


def as_array(value: Any) -> NDArray[Any]:
    """The values of a tensor, an array, a list or a number."""
    if not isinstance(value, Tensor):
        return np.asarray(value)
    return (value.float() if value.dtype.name == "bfloat16" else value).numpy(force=True)


def _one(tag: str, **content: Any) -> Any:
    return Summary(value=[Summary.Value(tag=tag, **content)])


def scalar(tag: str, value: Any, double_precision: bool = False) -> Any:
    """One number."""
    if (array := as_array(value)).size != 1:
        raise AssertionError(f"the scalar {tag!r} should be one number, but has the shape {list(array.shape)}")
    if not double_precision:
        return _one(tag, simple_value=float(array.item()))
    kind = summary_pb2.SummaryMetadata(plugin_data={"plugin_name": "scalars"})
    return _one(tag, tensor=make_tensor_proto(np.float64(array.item())), metadata=kind)


def histogram(tag: str, values: Any, bins: Any, max_bins: int | None = None) -> Any:
    """Counts in the buckets from the first to the last that holds a value, after an empty one for the left edge."""
    data = as_array(values).astype(float).reshape(-1)
    counts, edges = np.histogram(data, _DEFAULT_EDGES if isinstance(bins, str) and bins == "tensorflow" else bins)
    if max_bins is not None and len(counts) > max_bins:
        starts = np.arange(0, len(counts), len(counts) // max_bins)
        counts, edges = np.add.reduceat(counts, starts), np.append(edges[starts], edges[-1])
    if not (filled := np.flatnonzero(counts)).size:
        raise ValueError(f"the histogram {tag!r} has no finite values")
    first, end = filled[0], filled[-1] + 1
    totals = {"min": data.min(), "max": data.max(), "num": data.size, "sum": data.sum(), "sum_squares": data @ data}
    buckets = {"bucket_limit": edges[first : end + 1].tolist(), "bucket": [0, *counts[first:end].tolist()]}
    return _one(tag, histo=summary_pb2.HistogramProto(**totals, **buckets))


def as_picture(value: Any, dataformats: str) -> Image.Image:
    """Floats are in [0, 1] and bytes in [0, 255]. A batch becomes a grid with eight columns."""
    array, formats = as_array(value), dataformats.upper()
    if len(formats) != array.ndim or len(set(formats)) != array.ndim or not {*"HW"} <= {*formats} <= {*"NCHW"}:
        raise AssertionError(f"an image of shape {list(array.shape)} does not fit dataformats={dataformats!r}")
    absent = [axis for axis in "NC" if axis not in formats]
    array = array.reshape(array.shape + (1,) * len(absent)).transpose([[*formats, *absent].index(a) for a in "NHWC"])
    array = array if array.dtype == np.uint8 else (array.astype(np.float32) * 255).clip(0, 255).astype(np.uint8)
    count, height, width, channels = array.shape
    columns = min(count, 8)
    array = np.pad(array, [(0, -count % columns), (0, 0), (0, 0), (0, 0)]).reshape(-1, columns, height, width, channels)
    grid = array.swapaxes(1, 2).reshape(-1, columns * width, channels)
    return Image.fromarray(grid.repeat(3, 2) if channels == 1 else grid)


def image(tag: str, frames: Sequence[Image.Image], fps: float = 4) -> Any:
    """A PNG, or a GIF if there are several frames."""
    first, *rest = frames
    options = {"format": "GIF", "save_all": True, "append_images": rest, "duration": 1000 / fps, "loop": 0}
    first.save(file := io.BytesIO(), **(options if rest else {"format": "PNG"}))
    size = {"height": first.height, "width": first.width, "colorspace": len(first.getbands())}
    return _one(tag, image=Summary.Image(**size, encoded_image_string=file.getvalue()))


def audio(tag: str, samples: Any, sample_rate: int) -> Any:
    """One channel of values in [-1, 1]."""
    if (array := as_array(samples).squeeze()).ndim != 1:
        raise AssertionError(f"the sound {tag!r} should have one channel, but has the shape {list(array.shape)}")
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, sample_rate, len(array), "NONE", ""))
        writer.writeframes((array.clip(-1, 1) * 32767).astype("<i2").tobytes())
    form = {"sample_rate": sample_rate, "num_channels": 1, "length_frames": len(array), "content_type": "audio/wav"}
    return _one(tag, audio=Summary.Audio(**form, encoded_audio_string=file.getvalue()))


def text(tag: str, markdown: str) -> Any:
    """Text, under the tag that PyTorch gives it."""
    kind = text_metadata.create_summary_metadata(display_name="", description="")
    return _one(f"{tag}/text_summary", tensor=make_tensor_proto([markdown.encode()]), metadata=kind)


def pr_curve(tag: str, labels: Any, predictions: Any, num_thresholds: int, weights: Any) -> Any:
    """The four counts, precision and recall at evenly spaced thresholds."""
    count, truth = min(num_thresholds, 127), as_array(labels).astype(float).reshape(-1)
    buckets = np.floor(as_array(predictions).reshape(-1) * (count - 1))
    weight = 1.0 if weights is None else as_array(weights).reshape(-1)
    true_positive, false_positive = (
        np.histogram(buckets, count, (0, count - 1), weights=part * weight)[0][::-1].cumsum()[::-1]
        for part in (truth, 1 - truth)
    )
    negatives = false_positive[0] - false_positive, true_positive[0] - true_positive
    ratios = [true_positive / np.maximum(1e-7, true_positive + wrong) for wrong in (false_positive, negatives[1])]
    table = np.array([true_positive, false_positive, *negatives, *ratios], np.float32)
    return _one(tag, tensor=make_tensor_proto(table), metadata=pr_curve_metadata.create_summary_metadata("", "", count))


def hparams(
    settings: Mapping[str, Any], metrics: Mapping[str, Any], domains: Mapping[str, Any] | None = None
) -> list[Any]:
    """The experiment, and the start and end of one run of it."""
    domains = domains or {}
    start, experiment = plugin_data_pb2.SessionStartInfo(), api_pb2.Experiment()
    for name, given in settings.items():
        value = as_array(given).item() if isinstance(given, Tensor | np.generic) else given
        if value is None:
            continue
        if not isinstance(value, bool | int | float | str):
            raise ValueError(f"the setting {name!r} should be a number, a string or a bool, but is {given!r}")
        kind, field = {bool: ("BOOL", "bool"), str: ("STRING", "string")}.get(type(value), ("FLOAT64", "number"))
        setattr(start.hparams[name], f"{field}_value", value)
        info = experiment.hparam_infos.add(name=name, type=f"DATA_TYPE_{kind}")
        if name in domains:
            info.domain_discrete.extend(domains[name])
    for name in metrics:
        experiment.metric_infos.add(name={"tag": name})
    parts = {
        metadata.EXPERIMENT_TAG: {"experiment": experiment},
        metadata.SESSION_START_INFO_TAG: {"session_start_info": start},
        metadata.SESSION_END_INFO_TAG: {"session_end_info": {"status": "STATUS_SUCCESS"}},
    }
    data = {tag: plugin_data_pb2.HParamsPluginData(**part) for tag, part in parts.items()}
    return [_one(tag, metadata=metadata.create_summary_metadata(content)) for tag, content in data.items()]


def graph(outputs: Sequence[Tensor], names: Mapping[int, str]) -> Any:
    """The ops that led to the outputs. `names` has each leaf's, by id."""
    result = graph_pb2.GraphDef(versions={"producer": 22})
    found: dict[Any, str] = {}
    pending: list[Any] = []

    def name_of(entry: Any) -> str:
        if entry not in found:
            leaf = names.get(id(getattr(entry, "variable", None)))
            found[entry] = leaf or f"{entry.name().partition('Backward')[0]}_{len(found)}"
            pending.append(entry)
        return found[entry]

    result.node.add(name="output", op="Output", input=[name_of(x.grad_fn) for x in outputs if x.grad_fn])
    while pending:
        entry = pending.pop()
        inputs = [name_of(source) for source, _ in entry.next_functions if source is not None]
        result.node.add(name=found[entry], op=entry.name().partition("Backward")[0] if inputs else "Leaf", input=inputs)
    return result
