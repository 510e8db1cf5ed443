"""Python's own `multiprocessing`, and `spawn`. A tensor that is sent to another process shares its memory with it."""

from __future__ import annotations

import multiprocessing
import signal
import sys
import time
import traceback
from collections.abc import Callable
from multiprocessing import *  # noqa: F403
from multiprocessing.connection import wait
from typing import Any

from minigrad._missing import missing_name

_missing = missing_name(__name__)
_STRATEGIES = {"file_descriptor", "file_system"}
_strategy = "file_descriptor"


def __getattr__(name: str) -> Any:
    return getattr(multiprocessing, name) if name in ("context", "process", "connection") else _missing(name)


def set_sharing_strategy(new_strategy: str) -> None:
    """Accepts either of PyTorch's ways to send a tensor. minigrad always sends a file descriptor."""
    global _strategy
    if new_strategy not in _STRATEGIES:
        raise ValueError(f"the strategy must be 'file_descriptor' or 'file_system', but got {new_strategy!r}")
    _strategy = new_strategy


def get_sharing_strategy() -> str:
    """What `set_sharing_strategy` was last given."""
    return _strategy


def get_all_sharing_strategies() -> set[str]:
    """What `set_sharing_strategy` accepts."""
    return set(_STRATEGIES)


class ProcessException(Exception):
    """One of `spawn`'s processes failed."""

    def __init__(self, msg: str, error_index: int = 0, pid: int = 0, exit_code: int = 1) -> None:
        super().__init__(msg)
        self.msg, self.error_index, self.pid, self.exit_code = msg, error_index, pid, exit_code


class ProcessRaisedException(ProcessException):
    """Its function raised. The message holds the traceback."""


class ProcessExitedException(ProcessException):
    """It exited with an error code, or was killed."""


class ProcessContext:
    """The processes that `spawn` has started, each with the pipe on which it reports an exception."""

    def __init__(self, processes: list[Any], pipes: list[Any]) -> None:
        self.processes, self._pipes = processes, pipes
        self._running = {process.sentinel: index for index, process in enumerate(processes)}

    def pids(self) -> list[int]:
        """Their process ids."""
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Waits for one to end, and says whether all have. If one fails, ends the others and raises."""
        for sentinel in wait(list(self._running), timeout) if self._running else ():
            process = self.processes[index := self._running.pop(sentinel)]
            process.join()
            if code := process.exitcode:
                self._stop(grace_period or 0)
                details = index, process.pid, code
                if (reader := self._pipes[index][0]).poll():
                    error = reader.recv()
                    raise ProcessRaisedException(f"process {index} terminated with this error:\n{error}", *details)
                cause = f"signal {signal.Signals(-code).name}" if code < 0 else f"exit code {code}"
                raise ProcessExitedException(f"process {index} terminated with {cause}", *details)
        return not self._running

    def _stop(self, grace_period: float) -> None:
        deadline = time.monotonic() + grace_period
        for process in self.processes:
            process.join(max(deadline - time.monotonic(), 0))
            process.terminate()
        for process in self.processes:
            process.join(5)
            process.kill()


def start_processes(
    fn: Callable[..., object],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Calls `fn(i, *args)` in each of `nprocs` new processes. Waits for them, or else returns them."""
    context: Any = multiprocessing.get_context(start_method)
    pipes = [context.Pipe(duplex=False) for _ in range(nprocs)]
    processes = [context.Process(target=_call, args=(fn, i, args, pipes[i][1]), daemon=daemon) for i in range(nprocs)]
    for process in processes:
        process.start()
    started = ProcessContext(processes, pipes)
    while join and not started.join():
        pass
    return None if join else started


spawn = start_processes


def _call(fn: Callable[..., object], index: int, args: tuple[Any, ...], pipe: Any) -> None:
    try:
        fn(index, *args)
    except KeyboardInterrupt:
        pass  # The parent has had it too.
    except Exception:
        pipe.send(traceback.format_exc().encode(errors="replace")[-8000:].decode(errors="replace"))  # fits the pipe
        sys.exit(1)
