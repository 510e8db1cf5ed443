"""Fourier transforms: small batched ones as a layer takes them, long ones, and lengths with large prime factors."""

from dtype_cases import of_dtype
from registry import add_op, floats

SHAPES = {
    "complex64": {
        "fft(a)": [(4, 6), (512, 64), (32, 1024), (8, 4096), (4096,), (65536,), (1 << 20,), (64, 1000), (127, 515),
                   (64, 101), (64, 1009), (10007,), (100003,)],
        "ifft2(a)": [(64, 28, 28), (512, 512)],
        "irfft(a)": [(4, 6), (1280, 129), (131073,)],
        "irfft(a, 515)": [(127, 258)],
        "irfft2(a)": [(8, 16, 32, 17)],
        "ifft(a)": [(32, 1024)],
        "fftn(a)": [(32, 32, 32)],
        "ifftn(a)": [(32, 32, 32)],
        "irfftn(a)": [(32, 32, 17)],
    },
    "complex128": {"fft(a)": [(512, 64), (65536,)]},
    "float32": {
        "rfft(a)": [(1280, 256), (32, 1024), (16, 16000), (44100,), (1 << 20,), (256, 405), (59049,)],
        "rfft(a, dim=1)": [(32, 96, 64)],
        "rfft2(a)": [(8, 16, 32, 32), (4, 32, 64, 64), (32, 85, 85)],
        "rfftn(a, dim=(1, 2, 3))": [(8, 32, 32, 32)],
        "fft2(a)": [(16, 128, 64)],
    },
    "float64": {"rfft2(a)": [(8, 16, 32, 32)]},
}  # fmt: skip

for dtype, calls in SHAPES.items():
    for call, shapes in calls.items():
        for shape in shapes:
            add_op(f"fourier {dtype} {call} {'x'.join(map(str, shape))}", f"lib.fft.{call}", of_dtype(dtype, *shape))

add_op("fourier stft 4x16000", "lib.stft(a, 512, window=b, return_complex=True)", floats(4, 16000), floats(512))
add_op("fourier istft 4x257x126", "lib.istft(a, 512, window=lib.ones(512))", of_dtype("complex64", 4, 257, 126))
