"""Street View House Numbers, in MATLAB's format."""

from __future__ import annotations

from typing import IO

import numpy as np

from minigrad.vision.datasets.base import ChannelsFirstDataset, Labels, Transform, checked_labels
from minigrad.vision.datasets.download import located
from minigrad.vision.datasets.files import Bytes, Root, check_size, parse_file
from minigrad.vision.datasets.utils import verify_str_arg

MAX_BYTES = 2 << 30  # the "extra" split takes 1.6 GB


class SVHN(ChannelsFirstDataset):
    """Colour images of digits on houses, 32×32 pixels each (Netzer et al.). Reading them needs SciPy.

    `split` is "train", "test" or "extra". As in torchvision, `data` is [N, 3, 32, 32], and the targets are `labels`.
    """

    url = "http://ufldl.stanford.edu/housenumbers/"
    md5 = {  # noqa: RUF012
        "train": "e26dedcc434d2e4c54c9b2d4a06d8373",
        "test": "eb5a983be6a315427106f1b164d9cef3",
        "extra": "a93ce644f1a588dc4d68dda5feec44a7",
    }

    def __init__(
        self, root: Root | None = None, split: str = "train", transform: Transform | None = None,
        target_transform: Transform | None = None, download: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.split, self.classes = verify_str_arg(split, "split", self.md5), list("0123456789")
        file = located("SVHN", root, f"{self.url}{split}_32x32.mat", self.md5[split], download)
        self.data, self.labels = parse_file(file, _parse, MAX_BYTES)


def _parse(stream: IO[bytes], size: int) -> tuple[Bytes, Labels]:
    try:
        from scipy import io
    except ImportError:
        raise ImportError("SVHN's files need SciPy: run `pip install 'minigrad[svhn]'`") from None
    try:
        found = {name: (shape, kind) for name, shape, kind in io.whosmat(stream)}
        count = found.get("y", [[0]])[0][0]
        if not count or found["y"][0] != (count, 1) or found.get("X") != ((32, 32, 3, count), "uint8"):
            raise ValueError(f"expected bytes X (32, 32, 3, N) and y (N, 1), but it holds {found}")
        check_size(32 * 32 * 3 * count, MAX_BYTES)
        arrays = io.loadmat(stream, variable_names=["X", "y"])
    except (io.matlab.MatReadError, TypeError, IndexError) as error:
        raise ValueError(f"it is not a MATLAB file, or is damaged: {error}") from None
    labels = checked_labels(arrays["y"].ravel(), 11) % 10  # the files call the digit 0 "10"
    return np.ascontiguousarray(arrays["X"].transpose(3, 2, 0, 1)), labels
