"""Data loading, activation checkpointing, DLPack capsules and logs for TensorBoard, each imported on first use."""

from minigrad._missing import missing_name

__getattr__ = missing_name(__name__, lazy=("checkpoint", "data", "dlpack", "tensorboard"))
