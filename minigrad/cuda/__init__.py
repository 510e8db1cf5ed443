"""The GPU, if this build has the CUDA backend and the machine has one. minigrad uses one device, `cuda:0`."""

from minigrad import _C, random
from minigrad._missing import missing_name
from minigrad._settings import resolve_device
from minigrad._types import DeviceLike
from minigrad._types import OutOfMemoryError as OutOfMemoryError
from minigrad.cuda import amp as amp
from minigrad.ops.typed_tensors import typed_tensors

__getattr__ = missing_name(__name__)

(
    BoolTensor, ByteTensor, CharTensor, ShortTensor, IntTensor, LongTensor,
    HalfTensor, BFloat16Tensor, FloatTensor, DoubleTensor,
) = typed_tensors(is_cuda=True)  # fmt: skip


def is_available() -> bool:
    """Whether tensors can live on a GPU."""
    return not _C.why_no_cuda()


def device_count() -> int:
    """How many GPUs minigrad can use: one or none. CUDA_VISIBLE_DEVICES chooses among several."""
    return int(is_available())


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether there is a GPU. Every one that minigrad runs on multiplies in bfloat16."""
    return is_available()


def current_device() -> int:
    """The number of the GPU in use, which is always 0."""
    resolve_device("cuda")
    return 0


def set_device(device: DeviceLike) -> None:
    """Checks that `device` is the one GPU that minigrad can use."""
    resolve_device(device)


def get_device_name(device: DeviceLike = None) -> str:
    """The name of the GPU. Raises if there is none."""
    resolve_device(device)
    return _C.cuda_device_name()


def synchronize(device: DeviceLike = None) -> None:
    """Waits for the GPU's work to finish, and raises any index that it found out of range."""
    resolve_device(device)
    _C.cuda_wait()


def manual_seed(seed: int) -> None:
    """Seeds the default generator, which the GPU shares with the CPU. Without a GPU it does nothing."""
    if is_available():
        random.manual_seed(seed)


def manual_seed_all(seed: int) -> None:
    """The same as `manual_seed`."""
    manual_seed(seed)


def memory_allocated(device: DeviceLike = None) -> int:
    """The bytes of GPU memory that tensors hold."""
    return _C.memory_use("cuda")[0]


def max_memory_allocated(device: DeviceLike = None) -> int:
    """The most bytes of GPU memory that tensors have held."""
    return _C.memory_use("cuda")[1]


def empty_cache() -> None:
    """Returns unused GPU memory to the driver. It is safe to call without a GPU."""
    _C.empty_cache("cuda")
