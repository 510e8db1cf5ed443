"""The settings of a run. They decide every bit of its result."""

from __future__ import annotations

import math
import os
import shlex
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from minigrad.training import model_files, recipes
from minigrad.training.data import PUBLISHED, SYNTHETIC, folder_hint
from minigrad.training.errors import SettingsError
from minigrad.training.image_folders import count_images
from minigrad.training.recipes import MODELS, OPTIMIZERS, SCHEDULES

AUTO: Any = None  # stands for a default that depends on other settings, until `__post_init__` replaces it


@dataclass
class Settings:
    """The options of `minigrad train`, under the same names; docs/training.md describes them.

    Creating one fills in the defaults that suit its model, optimizer and dataset, makes its paths absolute, and
    raises SettingsError for an impossible value.
    """

    model: str = "lenet"
    dataset: str = "cifar100"
    data: str | None = None
    epochs: int = AUTO
    batch_size: int = AUTO
    optimizer: str = AUTO
    lr: float = AUTO
    momentum: float | None = AUTO
    weight_decay: float = AUTO
    schedule: str = "onecycle"
    label_smoothing: float = AUTO
    shift: int = AUTO
    flip: bool = AUTO
    dropout: float = 0.0
    stochastic_depth: float = 1.0
    patience: int | None = None
    teacher: str | None = None
    temperature: float = AUTO
    teacher_weight: float = AUTO
    seed: int = 0
    device: str = "cpu"

    def __post_init__(self) -> None:
        self.model = model_name(self.model)
        self._default("optimizer", recipes.recipe_of(self.model).optimizer)
        self.optimizer = known_name("optimizer", self.optimizer, OPTIMIZERS)
        self.schedule = known_name("schedule", self.schedule, SCHEDULES)
        self.device = known_name("device", str(self.device).removesuffix(":0"), ["cpu", "cuda"])
        self._locate_data()
        self._size_run()
        self._fill_defaults()
        for name, rule in _RULES.items():
            self._check(name, rule)
        self._check_combinations()

    def command(self) -> str:
        """The shell command that trains with these settings. It leaves out those that are the default anyway."""
        options = {name: value for name, value in asdict(self).items() if value is not None}
        for name in reversed(list(options)):
            others = {key: value for key, value in options.items() if key != name}
            try:
                if Settings(**others) == self:
                    options = others
            except SettingsError:
                continue  # another setting needs this one
        words = ["minigrad", "train"]
        for name, value in options.items():
            words += [option(name if value else f"no_{name}")] if name == "flip" else [option(name), str(value)]
        return shlex.join(words)

    def _default(self, name: str, value: object) -> None:
        if getattr(self, name) is None:
            setattr(self, name, value)

    def _locate_data(self) -> None:
        name = _match(str(self.dataset), [*PUBLISHED, SYNTHETIC])
        if name not in PUBLISHED and self.data is not None:
            raise SettingsError(
                f"--data says where a published dataset is ({', '.join(PUBLISHED)}), but --dataset is {self.dataset}"
                + folder_hint(self.data)
            )
        self.dataset = name or _absolute(self.dataset)
        self.data = None if self.data is None else _absolute(self.data)

    def _size_run(self) -> None:
        """The batch size and the epochs, whose defaults depend on the number of images."""
        is_open = os.path.isabs(self.dataset) and None in (self.epochs, self.batch_size)
        images = count_images(Path(self.dataset), recipes.FEW_IMAGES) if is_open else 0
        has_few = 0 < images < recipes.FEW_IMAGES
        self._default("batch_size", recipes.SMALL_BATCH_SIZE if has_few else recipes.BATCH_SIZE)
        self._check("batch_size", _COUNT)
        steps = math.ceil(0.8 * images / self.batch_size)  # in an epoch, with some of the images held out
        enough = min(math.ceil(recipes.FEWEST_STEPS / steps), recipes.MOST_EPOCHS) if has_few else 0
        self._default("epochs", max(recipes.recipe_of(self.model).epochs, enough))

    def _fill_defaults(self) -> None:
        model, optimizer = recipes.recipe_of(self.model), OPTIMIZERS[self.optimizer]
        tuned = self.optimizer == model.optimizer
        self._default("lr", optimizer.default_lr(self.batch_size, model.lr if tuned else None))
        self._default("momentum", optimizer.momentum)
        self._default("weight_decay", (model if tuned else optimizer).weight_decay)
        self._default("label_smoothing", model.label_smoothing)
        self._default("shift", model.shift)
        self._default("flip", self.dataset in PUBLISHED and PUBLISHED[self.dataset].mirrors)
        if self.teacher is not None:
            self.teacher = _absolute(self.teacher)
            self._default("temperature", 4.0)
            self._default("teacher_weight", 0.5)

    def _check(self, name: str, rule: _Rule) -> None:
        value = getattr(self, name)
        if value is None and name in _OPTIONAL:
            return
        if not isinstance(value, int | rule.kind) or not rule.holds(value):
            raise SettingsError(f"{option(name)} must be {rule.text}, but got {value!r}")
        setattr(self, name, rule.kind(value))

    def _check_combinations(self) -> None:
        if self.momentum is not None and OPTIMIZERS[self.optimizer].momentum is None:
            raise SettingsError(f"{self.optimizer} has no momentum, but --momentum is {self.momentum}")
        if self.optimizer == "nesterov" and self.momentum == 0:
            raise SettingsError("nesterov needs a --momentum above 0; for none, use --optimizer sgd")
        if self.stochastic_depth != 1 and self.model != "resnet":
            raise SettingsError(f"--stochastic-depth needs --model resnet, but the model is {self.model}")
        if self.teacher is None and (self.temperature is not None or self.teacher_weight is not None):
            raise SettingsError("--temperature and --teacher-weight need a --teacher")


@dataclass(frozen=True)
class _Rule:
    kind: type
    holds: Callable[[Any], bool]
    text: str


_LARGEST = 1e30  # optimizers multiply by their settings in float32
_COUNT = _Rule(int, lambda n: 1 <= n <= 10**9, "a whole number from 1 to 1,000,000,000")
_POSITIVE = _Rule(float, lambda x: 0 < x <= _LARGEST, "a number above 0 and at most 1e30")
_BELOW_ONE = _Rule(float, lambda x: 0 <= x < 1, "at least 0 and below 1")
_RULES = {
    "epochs": _COUNT,
    "lr": _POSITIVE,
    "momentum": _BELOW_ONE,
    "weight_decay": _Rule(float, lambda x: 0 <= x <= _LARGEST, "a number from 0 to 1e30"),
    "label_smoothing": _BELOW_ONE,
    "shift": _Rule(int, lambda n: 0 <= n <= 16, "a number of pixels from 0 to 16"),
    "flip": _Rule(bool, lambda flag: flag in (False, True), "true or false"),
    "dropout": _BELOW_ONE,
    "stochastic_depth": _Rule(float, lambda p: 0 < p <= 1, "a survival probability above 0 and at most 1"),
    "patience": _COUNT,
    "temperature": _Rule(float, lambda t: 0 < t < math.sqrt(_LARGEST), "a number above 0 and below 1e15"),
    "teacher_weight": _Rule(float, lambda x: 0 <= x <= 1, "from 0 to 1"),
    "seed": _Rule(int, lambda n: 0 <= n < 2**32, f"a whole number from 0 to {2**32 - 1}"),
}
_OPTIONAL = "momentum", "patience", "temperature", "teacher_weight"


def option(name: str) -> str:
    """A setting's spelling on the command line."""
    return "--" + name.replace("_", "-")


def model_name(model: str) -> str:
    """The name of a bundled model, or FILE.py:CLASS with an absolute path."""
    if model_files.is_file(str(model)):
        return "{}:{}".format(*model_files.split(str(model)))
    try:
        return known_name("model", model, MODELS)
    except SettingsError as error:
        raise SettingsError(f"{error}, or name your own as FILE.py:CLASS") from None


def known_name(kind: str, name: str, choices: Collection[str]) -> str:
    """The choice that `name` spells, whatever its case and hyphens."""
    if found := _match(str(name), choices):
        return found
    raise SettingsError(f"unknown {kind} {name!r}: choose from {', '.join(choices)}")


def _match(name: str, choices: Collection[str]) -> str | None:
    plain = name.lower().replace("-", "").replace("_", "")
    return next((choice for choice in choices if choice.replace("-", "") == plain), None)


def _absolute(path: str | os.PathLike[str]) -> str:
    return str(Path(os.path.expanduser(path)).resolve())
