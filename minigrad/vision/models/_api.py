"""Pretrained weights, and finding models by name."""

from __future__ import annotations

import enum
import fnmatch
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from minigrad import nn, ops, serialization
from minigrad._tensor import Tensor
from minigrad.hub import load_state_dict_from_url
from minigrad.vision.transforms import functional as F

Model = TypeVar("Model", bound=nn.Module)

_HUB = "https://huggingface.co/"
_CLASS_COUNT = 1000  # of ImageNet, on which all the weights were trained
_MODELS: dict[str, tuple[Callable[..., Any], type[WeightsEnum]]] = {}


class ImageClassification(nn.Module):
    """What a classifier expects done to a PIL image or a tensor: resize, crop the middle, and normalise."""

    _repr_fields = ("crop_size", "resize_size", "mean", "std", "interpolation")

    def __init__(
        self, *, crop_size: int = 224, resize_size: int = 256, mean: Iterable[float] = (0.485, 0.456, 0.406),
        std: Iterable[float] = (0.229, 0.224, 0.225), interpolation: Any = "bilinear", antialias: bool | None = True,
    ) -> None:  # fmt: skip
        super().__init__()
        self.crop_size, self.resize_size, self.mean, self.std = [crop_size], [resize_size], list(mean), list(std)
        self.interpolation, self.antialias = F.InterpolationMode(interpolation), antialias

    def forward(self, img: Any) -> Tensor:
        img = F.center_crop(F.resize(img, self.resize_size, self.interpolation, None, self.antialias), self.crop_size)
        pixels = img if isinstance(img, Tensor) else F.pil_to_tensor(img)
        return F.normalize(F.convert_image_dtype(pixels, ops.float32), self.mean, self.std)


@dataclass(frozen=True)
class Weights:
    """Where a state dict is, and what makes the transform that its inputs need."""

    url: str
    transforms: Callable[..., ImageClassification]


def published(file: str, resize_size: int = 256, **others: Any) -> Weights:
    """Weights of torchvision's. The file's name holds the start of its SHA-256."""
    preset = functools.partial(ImageClassification, resize_size=resize_size, **others)
    return Weights(f"https://download.pytorch.org/models/{file}.pth", preset)


def on_model_hub(repository: str, **preset: Any) -> Weights:
    """The safetensors file of a repository on Hugging Face."""
    return Weights(_HUB + repository, functools.partial(ImageClassification, **preset))


class WeightsEnum(enum.Enum):
    """The pretrained weights of one model. `DEFAULT` is the same choice as torchvision's."""

    @classmethod
    def verify(cls, obj: Any) -> Any:
        """The member that `obj` is or names, or None for None. A name may also be a repository on the model hub."""
        if isinstance(obj, str):
            in_hub = (member for member in cls if member.url == _HUB + obj)
            if (found := next(in_hub, None) or cls.__members__.get(obj.removeprefix(f"{cls.__name__}."))) is None:
                raise KeyError(f"{cls.__name__} has {', '.join(cls.__members__)}, but not {obj!r}")
            return found
        if not isinstance(obj, cls | None):
            raise TypeError(f"expected a member of {cls.__name__}, but got {obj!r}")
        return obj

    @property
    def url(self) -> str:
        """Where the weights are downloaded from."""
        return str(self.value.url)

    @property
    def transforms(self) -> Any:
        """Call it for the transform that inputs need."""
        return self.value.transforms

    def get_state_dict(self, progress: bool = True, check_hash: bool = True) -> Any:
        """The weights, which are downloaded on first use."""
        if not self.url.startswith(_HUB):
            return load_state_dict_from_url(self.url, progress=progress, check_hash=check_hash)
        try:
            from huggingface_hub import hf_hub_download
        except ImportError:
            raise ImportError(f"{self} is on the model hub: run `pip install 'minigrad[hub]'`") from None
        return serialization.load(hf_hub_download(self.url.removeprefix(_HUB), "model.safetensors"))

    def __repr__(self) -> str:
        return f"{type(self).__name__}.{self.name}"


def builder(
    name: str,
    choices: type[WeightsEnum],
    model: Callable[..., Model],
    *args: Any,
    if_pretrained: dict[str, Any] | None = None,
    **fixed: Any,
) -> Callable[..., Model]:
    """The public function that makes `model(*args, **fixed)`, with any of `choices` as its weights."""

    def build(weights: Any = None, progress: bool = True, *, pretrained: bool = False, **kwargs: Any) -> Model:
        if isinstance(weights, bool):  # the older `pretrained`, by position
            weights, pretrained = None, weights
        if (chosen := choices.verify(weights or ("IMAGENET1K_V1" if pretrained else None))) is None:
            return model(*args, **fixed | kwargs)
        if kwargs.get("num_classes", _CLASS_COUNT) != _CLASS_COUNT:
            raise ValueError(f"{chosen} has {_CLASS_COUNT} classes: load it, and then replace the last layer")
        result = model(*args, **fixed | (if_pretrained or {}) | kwargs)
        result.load_state_dict(chosen.get_state_dict(progress))
        return result

    build.__name__ = build.__qualname__ = name
    build.__module__ = choices.__module__
    build.__doc__ = f"A new {name}. `weights` is one of `{choices.__name__}`; other keywords go to the model's class."
    _MODELS[name] = build, choices
    return build


def list_models(module: Any = None, include: Any = None, exclude: Any = None) -> list[str]:
    """The models' names, perhaps filtered by patterns such as "resnet*"."""

    def matching(patterns: Any) -> set[str]:
        return {
            name
            for one in ([patterns] if isinstance(patterns, str) else patterns)
            for name in fnmatch.filter(_MODELS, one)
        }

    return sorted(matching(include or "*") - matching(exclude or ()))


def _entry(name: str) -> tuple[Callable[..., Any], type[WeightsEnum]]:
    if name.lower() not in _MODELS:
        raise ValueError(f"minigrad lacks the model {name!r}; it has {', '.join(list_models())}")
    return _MODELS[name.lower()]


def get_model_builder(name: str) -> Callable[..., Any]:
    """The function of that name, such as `resnet18`."""
    return _entry(name)[0]


def get_model(name: str, **config: Any) -> Any:
    """A new model, by name."""
    return get_model_builder(name)(**config)


def get_model_weights(name: Any) -> type[WeightsEnum]:
    """The weights that a model can take, given its name or its function."""
    return _entry(getattr(name, "__name__", name))[1]


def get_weight(name: str) -> Any:
    """The weights with a full name such as "ResNet18_Weights.DEFAULT"."""
    return get_model_weights(name.partition("_Weights.")[0]).verify(name)
