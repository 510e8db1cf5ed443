"""Importing this makes `torch` and `torchvision` mean minigrad for the rest of the process, as in `minigrad run`."""

from minigrad.run import stay_as_torch

stay_as_torch()
