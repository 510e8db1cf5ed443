"""Switches for matrix products on a GPU. `matmul.allow_tf32` is another name for `set_float32_matmul_precision`."""

from minigrad import _settings


class _MatrixProducts:
    allow_tf32 = property(
        lambda _: _settings.get_float32_matmul_precision() != "highest",
        lambda _, allowed: _settings.set_float32_matmul_precision("high" if allowed else "highest"),
    )


matmul = _MatrixProducts()
