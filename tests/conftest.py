"""Each test draws the same random numbers in every run, whichever tests came before it."""

import random
import sys

import numpy as np
import pytest

import minigrad


def seed_everything():
    minigrad.manual_seed(0)
    random.seed(0)
    np.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(0)


def pytest_collectstart():
    seed_everything()  # for what a file draws as it is imported


def pytest_fixture_setup(fixturedef):
    if fixturedef.scope != "function":  # Any test may be the first to need it.
        seed_everything()


@pytest.fixture(autouse=True)
def same_draws():
    """It runs after the shared fixtures and before the others, so those may choose another seed."""
    seed_everything()
