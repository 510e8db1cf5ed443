"""One training loop, and the experiments built on it. See docs/training.md."""

from minigrad.training.comparison import Comparison, compare
from minigrad.training.data import Data, ImageBatches, load_data
from minigrad.training.distillation import Distillation
from minigrad.training.errors import DivergedError, RunError, SettingsError, TrainingError
from minigrad.training.evaluation import Confusion, confusion
from minigrad.training.experiment import Experiment
from minigrad.training.halving import Rung, Trial, brackets, hyperband, ranking, successive_halving
from minigrad.training.history import Epoch, History, Score, Step
from minigrad.training.loop import evaluate, fit
from minigrad.training.prediction import predict
from minigrad.training.runs import Run, TrainedModel
from minigrad.training.settings import Settings
from minigrad.training.tuning import Tuning, tune
from minigrad.training.verification import verify

__all__ = [
    "Comparison",
    "Confusion",
    "Data",
    "Distillation",
    "DivergedError",
    "Epoch",
    "Experiment",
    "History",
    "ImageBatches",
    "Run",
    "RunError",
    "Rung",
    "Score",
    "Settings",
    "SettingsError",
    "Step",
    "TrainedModel",
    "TrainingError",
    "Trial",
    "Tuning",
    "brackets",
    "compare",
    "confusion",
    "evaluate",
    "fit",
    "hyperband",
    "load_data",
    "predict",
    "ranking",
    "successive_halving",
    "tune",
    "verify",
]
