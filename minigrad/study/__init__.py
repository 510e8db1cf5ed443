"""Tools that make backpropagation visible, and that find the op at fault. See docs/study.md."""

from minigrad.autograd.observers import Source
from minigrad.study.comparison import ComparedTensor, Comparison, compare
from minigrad.study.entries import Entry
from minigrad.study.grader import Graded, Grades
from minigrad.study.lenet_step import explain
from minigrad.study.missing_gradient import Diagnosis
from minigrad.study.monitoring import Monitor, monitor
from minigrad.study.monitoring.records import Finding
from minigrad.study.nonfinite import Fault
from minigrad.study.passes import Step
from minigrad.study.profiler import Cost, Profile, profile
from minigrad.study.report import CheckedEntry, Report
from minigrad.study.tape import Tape, record

__all__ = [
    "CheckedEntry",
    "ComparedTensor",
    "Comparison",
    "Cost",
    "Diagnosis",
    "Entry",
    "Fault",
    "Finding",
    "Graded",
    "Grades",
    "Monitor",
    "Profile",
    "Report",
    "Source",
    "Step",
    "Tape",
    "compare",
    "explain",
    "monitor",
    "profile",
    "record",
]
