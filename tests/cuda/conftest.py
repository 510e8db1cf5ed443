"""These tests need a build with the CUDA backend, and either a GPU or the stand-in. They fail without one."""

import os

import pytest

import minigrad


def pytest_collection_modifyitems(items):
    """With SHARD=2/5, this process takes the third of every five tests."""
    shard, count = map(int, os.environ.get("SHARD", "0/1").split("/"))
    items[:] = items[shard::count]


@pytest.fixture(autouse=True)
def no_error_is_left_behind():
    yield
    minigrad.cuda.synchronize()
