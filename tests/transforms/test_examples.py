"""The examples of transforms reach what they set out to."""

import runpy
from pathlib import Path

import numpy as np


def run(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))["main"]()


def test_the_pinn_finds_the_solution():
    assert run("pinn") < 0.02


def test_maml_learns_to_adapt_in_one_step():
    before, after = run("maml")
    assert after < before / 2


def test_training_with_clipped_gradients_learns():
    assert run("per_sample_clipping") > 0.93


def test_the_largest_eigenvalues_converge_from_two_starts():
    np.testing.assert_allclose(*run("hessian_eigenvalues"), rtol=0.02)
