"""Image classifiers with torchvision's layers and state-dict keys, and their pretrained weights."""

# ruff: noqa: F403
from minigrad._missing import missing_name
from minigrad.vision.models._api import Weights as Weights
from minigrad.vision.models._api import WeightsEnum as WeightsEnum
from minigrad.vision.models._api import get_model as get_model
from minigrad.vision.models._api import get_model_builder as get_model_builder
from minigrad.vision.models._api import get_model_weights as get_model_weights
from minigrad.vision.models._api import get_weight as get_weight
from minigrad.vision.models._api import list_models as list_models
from minigrad.vision.models.alexnet import *
from minigrad.vision.models.densenet import *
from minigrad.vision.models.efficientnet import *
from minigrad.vision.models.inception import *
from minigrad.vision.models.mobilenetv2 import *
from minigrad.vision.models.mobilenetv3 import *
from minigrad.vision.models.resnet import *
from minigrad.vision.models.squeezenet import *
from minigrad.vision.models.vgg import *
from minigrad.vision.models.vision_transformer import *

__getattr__ = missing_name(__name__, lazy=["mobilenet"])
