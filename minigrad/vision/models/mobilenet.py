"""The older home of MobileNetV2."""

from minigrad.vision.models.mobilenetv2 import *  # noqa: F403
