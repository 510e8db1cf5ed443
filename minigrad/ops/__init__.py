"""Every function of tensors, the extension's and those that are a few calls of others, and the dtypes that they take.

The rest of the package reaches them as `ops.name`, and users as `minigrad.name`. A composed op's gradient comes from
its parts, so none has a rule of its own.
"""

# ruff: noqa: F401, F403
import typing
from types import ModuleType as _ModuleType

from minigrad import _types
from minigrad._C import *
from minigrad._C import get_default_dtype as get_default_dtype
from minigrad._C import get_num_threads as get_num_threads
from minigrad._C import is_grad_enabled as is_grad_enabled
from minigrad._C import set_default_dtype as set_default_dtype
from minigrad._C import set_num_threads as set_num_threads
from minigrad._limits import *
from minigrad._settings import *
from minigrad._tensor import Tensor as Tensor
from minigrad._types import Size as Size
from minigrad._types import device as device
from minigrad._types import dtype as dtype
from minigrad._types import strided as strided
from minigrad.ops import conversion, copying, device_blocks
from minigrad.ops.arguments import is_tensor as is_tensor
from minigrad.ops.buffers import *
from minigrad.ops.calculus import *
from minigrad.ops.complex_numbers import *
from minigrad.ops.creation import *
from minigrad.ops.diagonals import *
from minigrad.ops.einsum import *
from minigrad.ops.exchange import from_dlpack as from_dlpack
from minigrad.ops.histograms import *
from minigrad.ops.indexing import *
from minigrad.ops.pointwise import *
from minigrad.ops.printing import *
from minigrad.ops.products import *
from minigrad.ops.reductions import *
from minigrad.ops.sampling import *
from minigrad.ops.searching import *
from minigrad.ops.shapes import *
from minigrad.ops.solving import *
from minigrad.ops.spellings import *
from minigrad.ops.statistics import *
from minigrad.ops.storage import *
from minigrad.ops.tables import *
from minigrad.ops.typed_tensors import *
from minigrad.ops.unsigned import from_numpy as from_numpy
from minigrad.ops.unsigned import uint16 as uint16
from minigrad.ops.unsigned import uint32 as uint32
from minigrad.random import *

bool = _types.DTYPES["bool"]
uint8 = _types.DTYPES["uint8"]
int8 = _types.DTYPES["int8"]
int16 = short = _types.DTYPES["int16"]
int32 = int = _types.DTYPES["int32"]
int64 = long = _types.DTYPES["int64"]
float16 = half = _types.DTYPES["float16"]
bfloat16 = _types.DTYPES["bfloat16"]
float32 = float = _types.DTYPES["float32"]
float64 = double = _types.DTYPES["float64"]
complex64 = cfloat = _types.DTYPES["complex64"]
complex128 = cdouble = _types.DTYPES["complex128"]

# Orders of elements in memory.
preserve_format, contiguous_format, channels_last = "preserve_format", "contiguous_format", "channels_last"

newaxis = None

if not typing.TYPE_CHECKING:
    __all__ = [name for name, value in globals().items() if name[0] != "_" and not isinstance(value, _ModuleType)]
