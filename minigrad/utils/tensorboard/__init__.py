"""Writes what TensorBoard shows. It needs the `tensorboard` package: `pip install minigrad[tensorboard]`."""

from minigrad.utils.tensorboard.writer import SummaryWriter

__all__ = ["SummaryWriter"]
