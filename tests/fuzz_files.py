"""Feeds damaged files to the dataset readers and to `load`. Each must open, or raise its documented error, quickly.

python tests/fuzz_files.py --seconds 1200 [--seed N]
"""

import argparse
import functools
import gzip
import io
import itertools
import pickletools
import random
import re
import sys
import tempfile
import time
import warnings
import zipfile
from pathlib import Path

import numpy as np
import safetensors.numpy
from dataset_files import python2_pickle, write_archive, write_cifar100, write_mnist
from fuzz import limit_memory
from PIL import Image

import minigrad
from minigrad.serialization.arrays import read_arrays, write_arrays
from minigrad.serialization.safetensors_file import checksum
from minigrad.vision.datasets import CIFAR100, MNIST, DatasetError, default_loader, load_as_shown

NUMBERS = [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\x7f\xff\xff\xff", b"\0\0\0\x10", b"\0\0\x10\0"]
TEXTS = [b"-1", b"0", b"9" * 19, b"1e999", b"null", b"[]", b"{}", b"[" * 2000, b"../"]
IMAGES = ["RGB.png", "LA.png", "RGB.jpg", "RGB.bmp", "RGBA.webp", "RGB.ppm", "P.gif", "RGB.tif", "F.tif", "RGB.avif"]
SLOW_SECONDS = 1


def subjects(root):
    """Yields (a file, a function that reads it, the error that it may raise, a function that damages it)."""

    def first_sample(kind, path):
        return lambda: kind(path)[0]

    for name, options in {
        "a": {},
        "b": {"layout": "python"},
        "c": {"layout": "python", "dumps": python2_pickle},
    }.items():
        folder = write_cifar100(root / name, count=1, **options)
        for path in sorted(set(folder.iterdir()) - set(folder.glob("test*"))):
            yield path, first_sample(CIFAR100, folder), DatasetError, damaged
        for damage in damaged, damaged_inside_gzip:
            archive = write_archive(folder, root / f"{name}-{damage.__name__}.tar.gz")
            yield archive, first_sample(CIFAR100, archive), DatasetError, damage
    for compressed in False, True:
        write_mnist(folder := root / f"mnist{compressed}", 1, compressed)
        for path in sorted(folder.glob("train*")):
            yield path, first_sample(MNIST, folder), DatasetError, damaged
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x0110: "a camera", 0x011A: 72.0})  # orientation, model, resolution
    for name in IMAGES:
        path = root / name
        Image.new("RGB", (5, 4), "teal").convert(path.stem).save(path, exif=exif.tobytes())
        for loader in default_loader, load_as_shown:
            yield path, functools.partial(loader, path), DatasetError, damaged
    tensors = [minigrad.nn.Parameter(minigrad.ones(2, 3)), minigrad.arange(2), np.arange(3)]
    others = (1, 2.5, None, float("inf"), minigrad.Size([2]), minigrad.int32, minigrad.device("cpu"), Path("p"))
    minigrad.save({"a": tensors, 3: {b"x", 2**70}, "others": others}, root / "ours.safetensors")
    safetensors.numpy.save_file({"half": np.ones((2, 2), np.float16), "flag": np.ones(3, bool)}, root / "theirs")
    more = [minigrad.nn.Linear(1, 1).state_dict(), minigrad.ones(2) > 0, np.float32(1), frozenset({(1, 2)}), 1j]
    for protocol in 2, 5:
        minigrad.save({"a": tensors, 3: {b"x"}, (): (others, more)}, path := root / f"{protocol}.pt", None, protocol)
        for damage in damaged, with_other_instructions:
            yield path, lambda path=path: repr(minigrad.load(path)), RuntimeError, inside_the_pickle(damage)
    (root / "legacy.pt").write_bytes((Path(__file__).parent / "fixtures" / "legacy.pt").read_bytes())
    for path in root / "ours.safetensors", root / "theirs", root / "2.pt", root / "legacy.pt":
        yield path, lambda path=path: repr(minigrad.load(path)), RuntimeError, damaged
        yield path, lambda path=path: repr(minigrad.load(io.BytesIO(path.read_bytes()))), RuntimeError, damaged
    yield (
        root / "ours.safetensors",
        lambda: repr(minigrad.load(root / "ours.safetensors")),
        RuntimeError,
        damaged_behind_checksum,
    )


def damaged(original, rng):
    data = bytearray(original)
    for _ in range(rng.choice([1, 1, 2, 4])):
        # Headers are at the ends of a file, or at the start of a 512-byte block of an archive.
        near = rng.choice([0, 0, len(data) - 100, rng.randrange(len(data) + 1) // 512 * 512])
        at = min(max(near + rng.randrange(rng.choice([16, 100, 400])), 0), len(data))
        length = rng.choice([1, 1, 1, 2, 4, 30])
        piece = rng.choice([rng.randbytes(length), rng.choice(NUMBERS), rng.choice(TEXTS), data[at - length : at]])
        data[at : at + rng.choice([len(piece)] * 6 + [0, length, len(data)])] = piece
    return bytes(data)


def damaged_inside_gzip(original, rng):
    return gzip.compress(damaged(gzip.decompress(original), rng), 1)


def damaged_behind_checksum(original, rng):
    """Swaps words of the saved structure and mends the checksum, so that the damage reaches the decoder."""
    arrays, metadata = read_arrays(io.BytesIO(original))
    words = re.split(r'("[^"]*"|[\w.]+)', metadata["minigrad.structure"])  # the odd ones are values and keys
    for _ in range(rng.choice([1, 1, 2])):
        words[rng.randrange(1, len(words), 2)] = rng.choice([rng.choice(words[1::2]), rng.choice(TEXTS).decode()])
    structure, file = "".join(words), io.BytesIO()
    metadata |= {
        "minigrad.structure": structure,
        "minigrad.checksum": checksum(structure, arrays, int(metadata["minigrad.version"])),
    }
    write_arrays(file, arrays, metadata)
    return file.getvalue()


def with_other_instructions(original, rng):
    """Swaps, repeats or drops whole instructions of a pickle, which then mostly runs on with the wrong objects."""
    starts = [position for _, _, position in pickletools.genops(original)]
    pieces = [original[start:end] for start, end in itertools.pairwise([*starts, None])]
    for _ in range(rng.choice([1, 1, 2])):
        at = rng.randrange(len(pieces))
        alike = [piece for piece in pieces if piece[:1] == pieces[at][:1]]
        pieces[at] = rng.choice(
            [rng.choice(pieces), rng.choice(alike), b"h%c" % rng.randrange(100), b"", b"J" + NUMBERS[2]]
        )
    return b"".join(pieces)


def inside_the_pickle(damage):
    """Packs the archive again, so that its CRC is right and the damage reaches the unpickler."""

    def repack(original, rng):
        with zipfile.ZipFile(io.BytesIO(original)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
            for name in old.namelist():
                new.writestr(name, damage(old.read(name), rng) if name.endswith(".pkl") else old.read(name))
        return file.getvalue()

    return repack


def rewrite(path, content):
    path.unlink()  # some file systems flush a file that is overwritten, which takes longer than all the rest
    path.write_bytes(content)


def fuzz(seed, count=sys.maxsize, seconds=float("inf"), only=""):
    """Returns the numbers of files read and refused, and a line for each wrong error or slow answer."""
    deadline, refused, findings = time.monotonic() + seconds, 0, []
    with tempfile.TemporaryDirectory() as root:
        cases = [case for case in subjects(Path(root)) if re.search(only, case[0].name)]
        for number in itertools.count():
            if number == count or time.monotonic() > deadline:
                return number, refused, findings
            path, read, allowed, damage = cases[number % len(cases)]
            original, rng = path.read_bytes(), random.Random(f"{seed} {number}")
            rewrite(path, damage(original, rng))
            start = time.process_time()
            try:
                read()
            except allowed:
                refused += 1
            except Exception as error:
                findings.append(f"case {number}, {path.name}: {error!r:.200}")
            if seconds < float("inf") and time.process_time() - start > SLOW_SECONDS:
                findings.append(f"case {number}, {path.name}: took {time.process_time() - start:.1f} s")
            rewrite(path, original)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="also reports slow answers")
    parser.add_argument("--count", type=int, default=sys.maxsize)
    parser.add_argument("--only", default="", help="a pattern for the names of the files, such as pt$")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    limit_memory()
    files, refused, findings = fuzz(options.seed, options.count, options.seconds, options.only)
    print(*findings, f"{files} files, {refused} refused, {len(findings)} findings", sep="\n")
    return int(bool(findings))


if __name__ == "__main__":
    sys.exit(main())
