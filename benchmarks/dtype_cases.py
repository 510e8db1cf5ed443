"""16-bit floats, autocast and complex numbers."""

from types import ModuleType

from registry import CASES, Call, Case, Maker, add_op, floats

SIZES = {"tiny": (4, 6), "medium": (127, 515)}

SIXTEEN_BITS = ["a + b", "a.tanh()", "a.sum(1)", "a.softmax(1)", "a @ b.T", "F.layer_norm(a, a.shape[1:])", "a.float()"]
COMPLEX = ["a * b", "a / b", "a.exp()", "a.abs()", "a.angle()", "a.conj() * b", "a.sum(0)", "a @ b.T"]
OF_REAL = ["lib.polar(a, b)", "lib.complex(a, b)", "a.half()", "a.bfloat16()"]


def of_dtype(name: str, *shape: int) -> Maker:
    if "complex" in name:
        return lambda lib: lib.view_as_complex(floats(*shape, 2)(lib)).to(getattr(lib, name), copy=True)
    return lambda lib: floats(*shape)(lib).to(getattr(lib, name))


def add_family(size: str, dtype: str, expressions: list[str]) -> None:
    x = of_dtype(dtype, *SIZES[size])
    for expression in expressions:
        add_op(f"dtypes {dtype} {expression} {size}", expression, *[x] * (2 if " b" in expression else 1))


for size in SIZES:
    add_family(size, "float16", SIXTEEN_BITS)
    add_family(size, "bfloat16", SIXTEEN_BITS)
    add_family(size, "complex64", COMPLEX)
    add_family(size, "float32", OF_REAL)

add_op("dtypes eigvals 16x16", "lib.linalg.eigvals(a)", floats(16, 16))


def mixed_precision_step(lib: ModuleType) -> Call:
    nn, x = lib.nn, floats(64, 128)(lib)
    model = nn.Sequential(nn.Linear(128, 256), nn.GELU(), nn.LayerNorm(256), nn.Linear(256, 128))
    optimizer, scaler = lib.optim.Adam(model.parameters()), lib.amp.GradScaler(x.device.type)

    def step() -> None:
        optimizer.zero_grad()
        with lib.autocast(x.device.type):
            loss = nn.functional.mse_loss(model(x), x)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()

    return step


CASES["dtypes autocast step"] = Case(mixed_precision_step)
