"""Input beyond each limit in docs/data.md and docs/saving.md is refused by name, in a process with little memory."""

import gzip
import json
import multiprocessing
import pickle
import struct
import tarfile
import zipfile
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pytest
from dataset_files import write_cifar100, write_mnist
from fuzz import limit_memory

import minigrad
from minigrad.serialization.safetensors_file import checksum
from minigrad.vision.datasets import CIFAR100, MNIST, DatasetError, default_loader


@pytest.fixture(scope="module")
def capped():
    """Calls a function in a process that may grow by 256 MiB, and raises what it raises."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), limit_memory) as pool:
        yield lambda function, *args: pool.submit(function, *args).result()


def write(path, start, size=None):
    """Beyond `start`, the file is a hole that takes no room."""
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def test_dataset_files(capped, tmp_path):
    write(write_cifar100(tmp_path) / "train.bin", b"", 3074 * 175_000)
    write_mnist(tmp_path / "raw")
    write(tmp_path / "raw" / "train-images-idx3-ubyte", bytes([0, 0, 8, 3]) + struct.pack(">3I", 700_000, 28, 28))
    for kind in CIFAR100, MNIST:
        with pytest.raises(DatasetError, match="outside the limit of 536,870,912"):
            capped(kind, tmp_path)


PICKLES = {
    "long bytes": (b"\x8e" + struct.pack("<Q", 1 << 40), "outside the limit"),
    "endless": (b"N" * 400_001, "400,000 pickle instructions"),
    "long key": (b"}T" + struct.pack("<i", 1001) + bytes(1001) + b"Ns.", "1,000 characters"),
    "a megabyte many times": (
        b"c_codecs\nencode\nq\0X" + struct.pack("<i", 1 << 20) + bytes(1 << 20) + b"N\x86q\1" + b"h\0h\1R" * 140_000,
        "400,000 pickle instructions",
    ),
}


@pytest.mark.parametrize("case", PICKLES)
def test_pickles(capped, tmp_path, case):
    content, message = PICKLES[case]
    write(write_cifar100(tmp_path, "python") / "train", content)
    with pytest.raises(DatasetError, match=message):
        capped(CIFAR100, tmp_path)


def member(size, kind=tarfile.REGTYPE):
    header = tarfile.TarInfo("other")
    header.size, header.type = size, kind
    return gzip.compress(header.tobuf())


def test_archives(capped, tmp_path):
    for content, message in [
        (member(0) * 1001, "more than 1,000 members"),
        (member(1 << 32), "outside the limit"),
        (member(1 << 20, tarfile.GNUTYPE_LONGNAME), "outside the limit"),
        (member(1 << 20) + gzip.compress(bytes(1 << 20)) + member(255 << 20), "outside the limit of 268,435,456"),
    ]:
        with pytest.raises(DatasetError, match=message):
            capped(CIFAR100, write(tmp_path / "large.tar.gz", content))


def test_images(capped, tmp_path):
    chunks = [b"IHDR" + struct.pack(">2I5B", 14_000, 14_000, 8, 2, 0, 0, 0), b"IDAT"]
    png = b"".join(struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    with pytest.raises(DatasetError, match="196000000 pixels"):
        capped(default_loader, write(tmp_path / "large.png", b"\x89PNG\r\n\x1a\n" + png))


def test_save(capped, tmp_path):
    deep, doubled, cycle = 0, [], []
    cycle += [cycle, cycle]
    for _ in range(99):
        deep, doubled = {0: deep}, [doubled, doubled]
    for obj, message in [
        ([[deep]], "100 deep"),
        (cycle, "contains itself"),
        (doubled, "10,000,000 items"),
        ([[0.5] * 1000] * 10_000, "10,000,000 items"),
        (["a" * 1_000_000] * 1000, "100,000,000 bytes"),
        ([bytes(1_000_000)] * 1000, "100,000,000 bytes"),
    ]:
        with pytest.raises(ValueError, match=message):
            capped(minigrad.save, obj, tmp_path / "saved.safetensors")
    assert not list(tmp_path.iterdir())


def header(entries):
    text = json.dumps(entries).encode()
    return struct.pack("<Q", len(text)) + text


def nested(depth):
    structure = "[" * depth + "]" * depth
    entries = {"version": "1", "structure": structure, "checksum": checksum(structure, {}, 1)}
    return header({"__metadata__": {f"minigrad.{key}": value for key, value in entries.items()}})


def test_load(capped, tmp_path):
    load = partial(capped, minigrad.load)
    assert load(write(tmp_path / "saved", nested(100)))
    for start, size, message in [
        (nested(102), None, "100 deep"),
        (nested(1_000_000), None, "damaged"),
        (struct.pack("<Q", 100_000_001) + b"{", 1 << 30, "damaged"),
        (header({"x": {"dtype": "F32", "shape": [2**38], "data_offsets": [0, 2**40]}}), None, "damaged"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            load(write(tmp_path / "saved", start, size))


def test_load_in_pytorchs_format(capped, tmp_path):
    storage = b"(Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nL%dL\ntQ" % 2**38
    text = b"c_codecs\nencode\nq\0X" + struct.pack("<I", 2**20) + bytes(2**20) + b"\x85q\1"
    for pickled, message in [
        (b"]" * 102 + b"a" * 101, "100 deep"),
        (b"]" * 10**6 + b"a" * (10**6 - 1), "nested"),
        (b"(" * 10**6, "100 deep"),
        (b"})" + b"\x85" * 10**6 + b"Ns", "nested"),
        (b"})" + b"2\x86" * 90 + b"Ns", "more memory"),  # a key whose hash takes 2**90 steps
        (b"N" * 2 * 10**6, "too many items"),
        (text + b"h\0h\1R" * 1000, "more memory"),
        (b"c__builtin__\nbytearray\nL%dL\n\x85R" % 2**38, "damaged"),
        (b"\x96" + struct.pack("<Q", 2**38), "damaged"),
        (storage, "wrong size"),
        (bytes(40 << 20), "20 times its size"),
    ]:
        compression = zipfile.ZIP_DEFLATED if len(pickled) > 10**7 else zipfile.ZIP_STORED
        with zipfile.ZipFile(tmp_path / "saved", "w", compression) as archive:
            archive.writestr("archive/data.pkl", pickled + b".")
            archive.writestr("archive/data/0", b"four")
        with pytest.raises(RuntimeError, match=message):
            capped(minigrad.load, tmp_path / "saved")
    legacy = pickle.dumps(0x1950A86A20F9469CFC6C, 2) + b"N.N."
    with pytest.raises(RuntimeError, match="truncated"):
        capped(minigrad.load, write(tmp_path / "saved", legacy + storage + b"."))
