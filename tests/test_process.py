"""minigrad as one part of a process: threads, forks, signals, exit, memory, and hostile calls."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from minigrad import _C

PRELUDE = """
import os, signal, sys, threading, time
import minigrad as mg

def work():
    x = mg.ones(256, 256, requires_grad=True)
    (x @ x).sum().backward()
    return x.grad.mean().item()
"""


def run(program, **environment):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program)]
    environment = os.environ | {"OMP_NUM_THREADS": "2"} | environment
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_children_compute_after_fork_and_spawn():
    program = """
        import multiprocessing
        work()
        for method in ["fork", "spawn"]:
            with multiprocessing.get_context(method).Pool(1) as pool:
                print(pool.apply(mg.matmul, [mg.ones(256, 256)] * 2).mean().item())
    """
    assert run(program).split() == ["256.0", "256.0"]


def test_signal_interrupts_a_long_backward_pass():
    program = """
        x = y = mg.ones(1, requires_grad=True)
        for _ in range(200_000):
            y = y * 1
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        y.register_hook(lambda g: signal.setitimer(signal.ITIMER_REAL, 0.002) and None)
        try:
            y.backward()
        except KeyboardInterrupt:
            print(x.grad, mg.is_grad_enabled(), work())
    """
    assert run(program) == "None True 512.0"


def test_exit_while_a_daemon_thread_computes():
    program = """
        started = threading.Event()
        def forever():
            while work():
                started.set()
        threading.Thread(target=forever, daemon=True).start()
        print(started.wait())
    """
    assert run(program) == "True"


def test_data_may_be_replaced_while_another_thread_computes():
    program = """
        x, done = mg.ones(1 << 20), threading.Event()
        def replace():
            while not done.is_set():
                x.data = mg.ones(1 << 20)
                x.data = mg.ones(1)
        thread = threading.Thread(target=replace)
        thread.start()
        totals = {(x * 2).sum().item() for _ in range(50)}
        done.set()
        thread.join()
        print(totals <= {2, 2 << 20})
    """
    assert run(program) == "True"


def test_recovery_after_running_out_of_memory():
    program = """
        import resource
        work()
        in_use = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (in_use + (320 << 20),) * 2)
        hoard, between = [], []
        mg.empty(6 << 20).numpy().copy()  # once a block this large was freed, malloc serves such ones from its heap
        try:
            while True:
                hoard.append(mg.empty(4 << 20))
                between.append(bytes(3 << 20 if len(hoard) < 12 else 0))
        except mg.OutOfMemoryError:
            hoard.clear()
        print(mg.empty(40 << 20).numel() > 0, work())  # fits only if the cache lets go of the smaller blocks
    """
    assert run(program) == "True 512.0"


def test_tensors_beyond_the_limits_are_refused_under_a_memory_cap():
    program = """
        import resource
        in_use = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (in_use + (64 << 20),) * 2)
        endless = []
        endless.append(endless)
        for make, data in [(mg.ones, [1] * 9), (mg.tensor, endless), (mg.ones, [2**32] * 2), (mg.ones, [2**45]),
                           (mg.tensor, [[[0] * 10**4] * 10**4] * 10**4)]:
            try:
                make(data)
            except Exception as error:
                print(error)
    """
    causes = ["8 dimensions", "nested too deeply", "too many elements", "out of memory", "out of memory"]
    for message, cause in zip(run(program).splitlines(), causes, strict=True):
        assert cause in message


def test_import_loads_nothing_heavy():
    heavy = {"torch", "matplotlib", "PIL", "rich", "typer", "pooch", "multiprocessing", "minigrad.compat.tables"}
    assert run(f"print(sorted({heavy} & sys.modules.keys()))") == "[]"


@pytest.mark.parametrize("first", ["torch", "minigrad"])
def test_shares_a_process_with_torch(first):
    total = "(lib.ones(300, 300) @ lib.ones(300)).sum().item()"
    program = f"import {first}, torch, minigrad; print(*({total} for lib in (torch, minigrad)))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["90000.0"] * 2


def test_environment_chooses_threads_and_instruction_set():
    program = "print(mg.get_num_threads(), mg._C.cpu_target())"
    assert run(program, OMP_NUM_THREADS="3", MINIGRAD_ISA="baseline") == "3 baseline"


@pytest.mark.parametrize(("fuzzer", "count"), [("fuzz.py", "30000"), ("fuzz_files.py", "3000")])
def test_hostile_input_neither_crashes_nor_hangs(fuzzer, count):
    command = [sys.executable, Path(__file__).with_name(fuzzer), "--count", count]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("link", ["y = mg.ones(1); y.grad = x", "y = mg.from_numpy(x.numpy())"])
def test_long_chain_of_owners_is_freed(link):
    program = f"""
        x = mg.ones(1)
        for _ in range(400_000):
            {link}
            x = y
        del x, y
        print("freed")
    """
    assert run(program) == "freed"


@pytest.mark.parametrize("call", ["mg.tensor([[[[]] * n] * n] * n)", "mg.empty(n, n, n, 0).tolist()"])
def test_absurd_number_of_empty_lists_is_refused(call):
    program = f"""
        n = 10**5
        try:
            {call}
        except RuntimeError as error:
            print(error)
    """
    assert "out of memory" in run(program)


def test_labels_may_be_overwritten_while_another_thread_computes():
    program = """
        scores, labels = mg.zeros(2000, 1000), mg.zeros(2000, dtype=mg.int64)
        def spoil():
            while True:
                labels.fill_(2**40)
                time.sleep(0)
        threading.Thread(target=spoil, daemon=True).start()
        for _ in range(100):
            labels.fill_(0)
            try:
                mg.nn.functional.cross_entropy(scores, labels)
            except IndexError:
                pass
        print("survived")
    """
    assert run(program) == "survived"


def test_a_tape_that_filled_the_memory_is_freed():
    program = """
        import resource
        y = mg.ones(1, requires_grad=True)
        in_use = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (in_use + (64 << 20),) * 2)
        try:
            while True:
                y = y.tanh() + y
        except (MemoryError, mg.OutOfMemoryError):
            del y
        print(mg.ones(1000).sum().item())
    """
    assert run(program) == "1000.0"


@pytest.mark.parametrize(
    ("listed", "files", "cores"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000", "cpu.max": "800000 100000"}, 3),
        ("0::/hidden/by/a/container", {"cpu.max": "200000 100000"}, 2),
        ("3:cpuset:/x\n2:cpu,cpuacct:/job", {"cpu/job/cpu.cfs_quota_us": "400", "cpu/job/cpu.cfs_period_us": "100"}, 4),
        ("0::/", {"other/cpu.max": "100000 100000"}, float("inf")),
    ],
)
def test_the_quota_is_that_of_the_process_own_cgroup(tmp_path, listed, files, cores):
    for name, text in {"proc/self/cgroup": listed, **{f"sys/fs/cgroup/{name}": x for name, x in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert _C.quota_in_cores(str(tmp_path)) == cores
