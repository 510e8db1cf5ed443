"""Tools that make backpropagation visible, and that find the op at fault. See docs/study.md."""

from minigrad.autograd.observers import Source
from minigrad.study.comparison import ComparedTensor, Comparison, compare
from minigrad.study.entries import Entry
from minigrad.study.lenet_step import explain
from minigrad.study.missing_gradient import Diagnosis
from minigrad.study.nonfinite import Fault
from minigrad.study.passes import Step
from minigrad.study.report import CheckedEntry, Report
from minigrad.study.tape import Tape, record

__all__ = [
    "CheckedEntry",
    "ComparedTensor",
    "Comparison",
    "Diagnosis",
    "Entry",
    "Fault",
    "Report",
    "Source",
    "Step",
    "Tape",
    "compare",
    "explain",
    "record",
]
