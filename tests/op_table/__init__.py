"""One row for each op. The tests against PyTorch, on the GPU, under transforms, of replay and of the tape all read it.

A row is a Python expression, which also names the test, and a description of each input. In the expression, `lib` is
the library, `F` its `nn.functional`, and `a`, `b`, `c` are the inputs. The size N is 3, and also 0 in the check of
empty tensors.
"""

from op_table.elementwise import ELEMENTWISE
from op_table.indexing import INDEXING
from op_table.kernel_paths import KERNEL_PATHS
from op_table.layers import LAYERS
from op_table.products import PRODUCTS
from op_table.reductions import REDUCTIONS
from op_table.rows import N
from op_table.shapes import SHAPES

__all__ = ["TABLE", "N"]

TABLE = ELEMENTWISE + REDUCTIONS + SHAPES + PRODUCTS + INDEXING + LAYERS + KERNEL_PATHS
