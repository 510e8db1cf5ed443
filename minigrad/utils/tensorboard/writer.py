"""SummaryWriter."""

from __future__ import annotations

import atexit
import socket
import time
from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import numpy as np
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from minigrad import nn, ops
from minigrad._files import atomic_write
from minigrad._nests import leaves_of, map_tensors
from minigrad._tensor import Tensor
from minigrad.autograd.grad_mode import enable_grad
from minigrad.utils.tensorboard import summary

Step = int | None
Time = float | None


class FileWriter:
    """Takes ready-made summaries, for a subclass of `SummaryWriter` that logs a kind of its own."""

    def __init__(self, owner: SummaryWriter) -> None:
        self._owner, self.get_logdir, self.flush = owner, owner.get_logdir, owner.flush

    def add_summary(self, summary: Any, global_step: Step = None, walltime: Time = None) -> None:
        """Writes one of TensorBoard's `Summary` messages."""
        self._owner._add(global_step, walltime, summary=summary)


class SummaryWriter:
    """Writes events into `log_dir`, by default a new folder under `runs/`. `tensorboard --logdir runs` shows them."""

    def __init__(
        self,
        log_dir: str | PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        self.log_dir = fspath(log_dir or f"runs/{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}")
        self._options = max_queue, flush_secs, filename_suffix
        self._files: dict[str, Any] = {}  # by subfolder
        self._projector = ProjectorConfig()
        self._file("")
        if purge_step is not None:  # hides what an earlier run logged from that step on
            self._add(purge_step, file_version="brain.Event:2")
            self._add(purge_step, session_log=SessionLog(status=SessionLog.START))

    def _file(self, subfolder: str) -> Any:
        if not self._files:
            atexit.register(self.close)
        if subfolder not in self._files:
            self._files[subfolder] = EventFileWriter(f"{self.log_dir}/{subfolder}".rstrip("/"), *self._options)
        return self._files[subfolder]

    def _add(self, step: Step, walltime: Time = None, subfolder: str = "", **content: Any) -> None:
        event = Event(wall_time=time.time() if walltime is None else walltime, step=int(step or 0), **content)
        self._file(subfolder).add_event(event)

    def _get_file_writer(self) -> FileWriter:
        return FileWriter(self)

    file_writer = property(_get_file_writer)

    def get_logdir(self) -> str:
        """The folder."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Step = None,
        walltime: Time = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """A point on the curve `tag`."""
        self._add(global_step, walltime, summary=summary.scalar(tag, scalar_value, double_precision))

    def add_scalars(
        self, main_tag: str, tag_scalar_dict: Mapping[str, Any], global_step: Step = None, walltime: Time = None
    ) -> None:
        """A point on each of several curves in one chart."""
        for tag, value in tag_scalar_dict.items():
            run = f"{main_tag.replace('/', '_')}_{tag}"
            self._add(global_step, walltime, run, summary=summary.scalar(main_tag, value))

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Step = None,
        bins: Any = "tensorflow",
        walltime: Time = None,
        max_bins: int | None = None,
    ) -> None:
        """The distribution of some values. `bins` is "tensorflow", or what NumPy takes."""
        self._add(global_step, walltime, summary=summary.histogram(tag, values, bins, max_bins))

    def add_image(
        self, tag: str, img_tensor: Any, global_step: Step = None, walltime: Time = None, dataformats: str = "CHW"
    ) -> None:
        """An image of floats in [0, 1], or of bytes."""
        self._add(global_step, walltime, summary=summary.image(tag, [summary.as_picture(img_tensor, dataformats)]))

    def add_images(
        self, tag: str, img_tensor: Any, global_step: Step = None, walltime: Time = None, dataformats: str = "NCHW"
    ) -> None:
        """A batch of images, as a grid."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_video(
        self, tag: str, vid_tensor: Any, global_step: Step = None, fps: float = 4, walltime: Time = None
    ) -> None:
        """A batch of clips of shape [N, T, C, H, W], as a moving grid."""
        frames = [summary.as_picture(frame, "NCHW") for frame in summary.as_array(vid_tensor).swapaxes(0, 1)]
        self._add(global_step, walltime, summary=summary.image(tag, frames, fps))

    def add_figure(
        self, tag: str, figure: Any, global_step: Step = None, close: bool = True, walltime: Time = None
    ) -> None:
        """A Matplotlib figure, or a list of them."""
        from matplotlib import pyplot
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        images = []
        for each in figure if isinstance(figure, list) else [figure]:
            canvas: Any = FigureCanvasAgg(each)
            canvas.draw()
            images.append(np.array(canvas.buffer_rgba())[..., :3])
            if close:
                pyplot.close(each)
        self.add_image(tag, images, global_step, walltime, "NHWC")

    def add_audio(
        self, tag: str, snd_tensor: Any, global_step: Step = None, sample_rate: int = 44100, walltime: Time = None
    ) -> None:
        """A sound, as values in [-1, 1]."""
        self._add(global_step, walltime, summary=summary.audio(tag, snd_tensor, sample_rate))

    def add_text(self, tag: str, text_string: str, global_step: Step = None, walltime: Time = None) -> None:
        """Some Markdown."""
        self._add(global_step, walltime, summary=summary.text(tag, text_string))

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: Step = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: Time = None,
    ) -> None:
        """Precision against recall, from labels of 0 or 1 and probabilities."""
        self._add(global_step, walltime, summary=summary.pr_curve(tag, labels, predictions, num_thresholds, weights))

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Mapping[str, Any] | None = None,
        run_name: str | None = None,
        global_step: Step = None,
    ) -> None:
        """A row in the table of settings and their results."""
        parts = summary.hparams(hparam_dict, metric_dict, hparam_domain_discrete)
        run = run_name or str(time.time())
        for part in *parts, *(summary.scalar(name, value) for name, value in metric_dict.items()):
            self._add(global_step, None, run, summary=part)
        self._files.pop(run).close()

    def add_graph(
        self, model: nn.Module, input_to_model: Any = None, verbose: bool = False, use_strict_trace: bool = True
    ) -> None:
        """The ops of one forward pass in evaluation mode. The model keeps its mode."""
        given = input_to_model if isinstance(input_to_model, tuple | list) else [input_to_model]
        names = {id(p): name.replace(".", "/") for name, p in model.named_parameters()}

        def watched(x: Tensor) -> Tensor:
            x = x.detach().requires_grad_(x.is_floating_point())
            names[id(x)] = f"input_{len(names)}"
            return x

        modes = {module: module.training for module in model.modules()}
        try:
            with enable_grad():
                inputs = map_tensors(watched, list(given))
                outputs = leaves_of(model.eval()(*map_tensors(ops.clone, inputs)))
        finally:
            for module, mode in modes.items():
                module.training = mode
        self._add(None, graph_def=summary.graph(outputs, names).SerializeToString())

    def add_embedding(
        self,
        mat: Any,
        metadata: Sequence[Any] | None = None,
        label_img: Any = None,
        global_step: Step = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        """Points for the projector, one in each row of `mat`, with a label or a square image for each."""
        points, place = summary.as_array(mat), f"{int(global_step or 0):05}/{quote(tag, safe='')}"
        if points.ndim != 2 or any(x is not None and len(x) != len(points) for x in (metadata, label_img)):
            raise AssertionError("add_embedding needs a matrix, and one label or image for each of its rows")
        Path(self.log_dir, place).mkdir(parents=True, exist_ok=True)
        entry = self._projector.embeddings.add(tensor_name=f"{tag}:{place[:5]}", tensor_path=f"{place}/tensors.tsv")
        self._write_table(entry.tensor_path, points.tolist())
        if metadata is not None:
            entry.metadata_path = f"{place}/metadata.tsv"
            self._write_table(
                entry.metadata_path, [metadata_header, *metadata] if metadata_header else [[x] for x in metadata]
            )
        if label_img is not None:
            pictures = [summary.as_picture(x, "CHW") for x in summary.as_array(label_img)]
            side, (width, height) = int(np.ceil(np.sqrt(len(pictures)))), pictures[0].size
            sprite = Image.new("RGB", (side * width, side * height))
            for number, picture in enumerate(pictures):
                sprite.paste(picture, (number % side * width, number // side * height))
            entry.sprite.image_path = f"{place}/sprite.png"
            entry.sprite.single_image_dim.extend([width, height])
            with atomic_write(Path(self.log_dir, entry.sprite.image_path)) as file:
                sprite.save(file, "PNG")
        with atomic_write(Path(self.log_dir, "projector_config.pbtxt")) as file:
            file.write(str(self._projector).encode())

    def _write_table(self, name: str, rows: Sequence[Any]) -> None:
        with atomic_write(Path(self.log_dir, name)) as file:
            file.writelines(("\t".join(" ".join(str(cell).split()) for cell in row) + "\n").encode() for row in rows)

    def flush(self) -> None:
        """Writes out all events so far."""
        for file in self._files.values():
            file.flush()

    def close(self) -> None:
        """Writes out and closes the files. A later event opens new ones."""
        while self._files:
            self._files.popitem()[1].close()
        atexit.unregister(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
