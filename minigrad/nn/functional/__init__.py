"""What the layers compute, as functions that take their parameters as arguments."""

# ruff: noqa: F403
from minigrad._missing import missing_name
from minigrad.nn.functional.activations import *
from minigrad.nn.functional.attention import *
from minigrad.nn.functional.convolution import *
from minigrad.nn.functional.ctc import *
from minigrad.nn.functional.dropouts import *
from minigrad.nn.functional.likelihoods import *
from minigrad.nn.functional.lookup import *
from minigrad.nn.functional.losses import *
from minigrad.nn.functional.multi_head import *
from minigrad.nn.functional.normalization import *
from minigrad.nn.functional.padding import *
from minigrad.nn.functional.patches import *
from minigrad.nn.functional.pooling import *
from minigrad.nn.functional.products import *
from minigrad.nn.functional.ranking import *
from minigrad.nn.functional.resampling import *
from minigrad.nn.functional.volumes import *
from minigrad.nn.functional.warping import *

__getattr__ = missing_name(__name__)
