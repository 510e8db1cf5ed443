"""What whole projects need of `minigrad run`: modules, subprocesses, notebooks, `--check`, and names in passing."""

import importlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch  # noqa: F401

from minigrad.cli import main
from minigrad.compat import tables
from minigrad.run import as_torch, run_script

ROOT = Path(__file__).parent.parent


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(textwrap.dedent(text).encode())


def test_a_module_and_its_subprocesses(tmp_path):
    program = """
        import subprocess, sys, torch
        from .child import LINE
        print(torch.__name__, sys.argv[1:], flush=True)
        subprocess.run([sys.executable, "-c", LINE], check=True)
    """
    line = "LINE = 'import sys, torch; print(torch.__name__, torch.float32, sys.is_customized)'"
    customization = "import sys; sys.is_customized = True"
    write(tmp_path, {"site/sitecustomize.py": customization, "app/child.py": line, "app/__main__.py": program})
    command = [sys.executable, "-m", "minigrad", "run", "-m", "app", "-m", "--check"]
    path = os.pathsep.join([str(tmp_path / "site"), *filter(None, [os.environ.get("PYTHONPATH")])])
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path})
    assert done.stdout == "minigrad ['-m', '--check']\nminigrad torch.float32 True\n", done.stderr


def test_one_line_does_the_same_in_a_notebook():
    lines = "import minigrad.as_torch; import torch.nn as nn; print(nn.__name__)"
    assert subprocess.check_output([sys.executable, "-c", lines], text=True) == "minigrad.nn\n"
    with pytest.raises(ImportError, match="restart"):
        importlib.import_module("minigrad.as_torch")


def test_check_lists_what_is_missing_and_runs_nothing(tmp_path, capsys):
    program = """
        import torch, torch.distributed as dist, lightning
        from torch import nn, unheard_of
        from parts import layers
        try:
            from torch import optional
        except ImportError:
            raise SystemExit(7)
        torch.backends.cudnn.new_switch = dist.is_initialized() and isinstance(0, nn.parallel.DistributedDataParallel)
        dist.barrier()
        nn.Identity().weight.to_mkldnn(), torch.utils.data.DataLoader([], colour=2)
        def f(nn):
            return nn.anything
    """
    layers = "\ufeffimport torch.nn.functional as F\r\nF.unheard(F.relu)"
    notebook = r'{"cells": [{"cell_type": "code", "source": ["!ls\n", "import torch\n", "torch.no"]}]}'
    write(tmp_path, {"main.py": program, "parts/layers.py": layers, "old.py": "print 1", "a.ipynb": notebook})
    expected = [
        "main.py:2: lightning needs PyTorch's internals, and does not run on minigrad",
        "main.py:3: minigrad lacks torch.unheard_of",
        "main.py:10: minigrad lacks torch.distributed.barrier: it has no distributed training",
        "main.py:11: minigrad lacks colour= in torch.utils.data.DataLoader",
        "main.py:11: minigrad lacks torch.Tensor.to_mkldnn",
        "parts/layers.py:2: minigrad lacks torch.nn.functional.unheard",
    ]
    whole = ["a.ipynb:3: cell 1: minigrad lacks torch.no", "old.py:1: not checked: Missing parentheses", *expected]
    for path, starts in (tmp_path / "main.py", expected), (tmp_path, whole), (ROOT / "examples/plain_pytorch.py", []):
        with pytest.raises(SystemExit, match="1" if starts else "0"):
            main(["run", "--check", str(path)])
        lines = capsys.readouterr().out.replace(f"{tmp_path}/", "").splitlines()[:-1]
        assert all(line.startswith(start) for line, start in zip(sorted(lines), sorted(starts), strict=True)), lines


def test_every_row_of_the_tables_resolves():
    with as_torch():
        for path in *tables.NAMES, *tables.KEPT_IN, *tables.OUT_OF_SCOPE:
            module = importlib.import_module(path)
            assert module.__name__.startswith("minigrad")
            assert [name for name in tables.NAMES.get(path, ()) if not hasattr(module, name)] == [], path


def test_imports_that_scripts_make_in_passing(tmp_path):
    program = """
        import importlib.metadata, torch, torch.onnx, torch._dynamo, torch.utils.data.distributed
        from torch.distributed import ReduceOp, destroy_process_group, init_process_group
        from torch.distributed.fsdp.wrap import size_based_auto_wrap_policy
        from torch.nn.parallel import DistributedDataParallel
        from torch.nn.parallel.data_parallel import DataParallel
        from torch.multiprocessing.spawn import ProcessContext, spawn
        from torch.optim.adamw import AdamW
        from torch.utils.data._utils.collate import default_collate
        from torch.utils.data.dataloader import DataLoader, default_collate as same

        class Doubler(torch.jit.ScriptModule):
            @torch.jit.script_method
            @torch._dynamo.disable(recursive=False)
            def forward(self, x, op=ReduceOp.SUM):
                with torch.profiler.record_function("twice"):
                    return 2 * x

        class Wrapper(DistributedDataParallel):
            pass

        torch._dynamo.config.suppress_errors = True
        assert Doubler()(3) == 6 and not isinstance(Doubler(), DistributedDataParallel)
        assert AdamW is torch.optim.AdamW and same is default_collate and not torch.onnx.is_in_onnx_export()
        assert torch.nn.parallel.data_parallel(Doubler(), 3) == 6
        assert torch.multiprocessing.spawn(print, nprocs=0) is None
        assert importlib.metadata.version("torch") == torch.__version__
        torch._foreach_addcmul_(xs := [torch.ones(1), torch.zeros(1)], xs, xs, [2, 3])
        assert [x.item() for x in torch._foreach_add(xs, xs, alpha=2)] == [9, 0]
    """
    write(tmp_path, {"main.py": program})
    run_script(tmp_path / "main.py")
