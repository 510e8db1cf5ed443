"""The older home of MobileNetV2 and V3."""

from minigrad.vision.models.mobilenetv2 import *  # noqa: F403
from minigrad.vision.models.mobilenetv3 import *  # noqa: F403
