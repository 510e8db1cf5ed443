"""Running PyTorch scripts on minigrad, and the programs in examples/."""

import re
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch

from minigrad.run import real_torch, run_script

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def script(tmp_path):
    def write(text):
        path = tmp_path / "my script.py"
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    return write


def test_every_way_to_import_gives_minigrad(script, tmp_path, capsys):
    (tmp_path / "beside_the_script.py").write_text("import torch.nn as nn")
    source = """
        import importlib, sys
        import torch.nn.functional as F, torch.utils.data, torchvision.transforms as T
        from torch.autograd import Variable
        from torch.distributions.normal import Normal
        from torch.nn.modules.batchnorm import _BatchNorm
        from torch.nn.modules.utils import _pair
        from torch.nn.parameter import Parameter
        from torch.optim.optimizer import Optimizer
        from torchvision import datasets
        import beside_the_script, minigrad

        assert torch is minigrad is importlib.import_module("torch") and F is minigrad.nn.functional
        assert T is minigrad.vision.transforms and datasets is minigrad.vision.datasets
        assert beside_the_script.nn.Parameter is Parameter and Normal is minigrad.distributions.Normal
        assert F.__spec__.name == "minigrad.nn.functional"
        print(__name__, sys.argv[1:])
    """
    run_script(script(source), ["--help", "two words"])
    assert capsys.readouterr().out == "__main__ ['--help', 'two words']\n"
    assert sys.modules["torch"] is torch is real_torch()


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("torch.unheard_of", "unheard_of"),
        ("import torch.monitor; torch.monitor.Event", "monitor.Event"),
        ("from torch.nn.init.deeper import f; f()", "torch.nn.init.deeper"),
        ("from torch.nn import Unheard; Unheard()", "torch.nn.Unheard"),
        ("torch.ones(2).to_mkldnn()", "torch.Tensor.to_mkldnn"),
        ("torch.onnx.export(None, (), 'a.onnx')", "torch.onnx.export: .*state_dict"),
        ("torch.jit.trace(abs, ())", "torch.jit.trace"),
        ("torch.distributed.all_reduce(torch.ones(1))", "torch.distributed.all_reduce: .*one process"),
        ("from torch.nn.parallel.distributed import DistributedDataParallel as D; D(None)", "DistributedDataParallel"),
    ],
)
def test_a_missing_name_says_that_minigrad_lacks_it(script, capsys, line, name):
    with pytest.raises(SystemExit, match="1"):
        run_script(script(f"import torch\n{line}"))
    error = capsys.readouterr().err
    assert re.search(f"minigrad lacks .*{name}", error) and 'my script.py", line 2' in error and "runpy" not in error


def test_the_scripts_own_errors_and_exit_code_are_kept(script, capsys):
    with pytest.raises(SystemExit, match="1"):
        run_script(script("[].size"))
    assert "lacks" not in capsys.readouterr().err
    with pytest.raises(SystemExit, match="3"):
        run_script(script("raise SystemExit(3)"))
    with pytest.raises(FileNotFoundError, match="nowhere"):
        run_script("nowhere.py")


def test_checks_refuse_to_compare_minigrad_with_itself(script, capsys):
    with pytest.raises(SystemExit):
        run_script(script("import minigrad.run; minigrad.run.real_torch()"))
    assert "needs the real PyTorch" in capsys.readouterr().err


def test_command_without_pytorch_and_in_a_spawned_child(script, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('PyTorch must not be imported')")
    source = """
        import multiprocessing, sys, torch

        def child():
            print(torch.__name__, torch.ones(2).sum().item(), sys.argv[1:])

        if __name__ == "__main__":
            process = multiprocessing.get_context("spawn").Process(target=child)
            process.start()
            process.join()
    """
    command = [sys.executable, "-m", "minigrad", "run", script(source), "--help"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    assert done.stdout == "minigrad 2.0 ['--help']\n", done.stderr


@pytest.mark.filterwarnings("ignore:.* is off, because there is no cuda")
def test_requests_to_compile_or_mix_precision_change_nothing(script, capsys):
    source = """
        import torch
        from torch.cuda.amp import GradScaler, autocast

        weight = torch.ones((), requires_grad=True)
        optimizer, scaler = torch.optim.SGD([weight], lr=0.25), GradScaler()
        with autocast():
            loss = torch.compile(torch.jit.script(torch.square))(weight)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        print(weight.item())
    """
    run_script(script(source))
    assert capsys.readouterr().out == "0.5\n"


def test_the_preamble_of_a_training_script(script, capsys):
    source = """
        import torch, torchvision
        import torch.distributed as dist
        import torch.multiprocessing as mp
        from torch.utils.dlpack import from_dlpack, to_dlpack

        assert torchvision.__version__ == '0.29.1' and torch.version.__version__ == torch.__version__ > '2.9'
        assert __import__('os').path.isabs(__file__) and str(torch.ones(1).dtype) == 'torch.float32'
        assert torch.version.cuda is torch.backends.cudnn.version() is None
        assert not (dist.is_available() or dist.is_initialized() or torch.cuda.is_bf16_supported())
        mp.set_sharing_strategy("file_system")
        assert mp.get_context("spawn").get_start_method() == "spawn"

        dtypes = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
        x = from_dlpack(to_dlpack(torch.FloatTensor([1, 2])))
        assert isinstance(x, (torch.FloatTensor, torch.cuda.FloatTensor)) and not isinstance(x, torch.cuda.FloatTensor)
        assert x.dtype not in (torch.half, torch.bfloat16, torch.int8)
        scaler = torch.cuda.amp.GradScaler(1024.0, enabled=False)
        with torch.autocast("cpu", dtypes["bfloat16"], enabled=False), torch.cuda.amp.autocast(False):
            print(scaler.scale(x @ x))
    """
    run_script(script(source))
    assert capsys.readouterr().out == "tensor(5.)\n"


def numbers_printed(capsys):
    return [float(number) for number in re.findall(r"-?\d+\.\d+", capsys.readouterr().out)]


def test_custom_function_example(capsys):
    run_script(EXAMPLES / "custom_function.py")
    least_squares, clipped = numbers_printed(capsys)
    assert least_squares > 6 and clipped == pytest.approx(3, abs=0.05)


def test_gradient_penalty_example(capsys):
    run_script(EXAMPLES / "gradient_penalty.py")
    assert numbers_printed(capsys)[-2:] == pytest.approx([1, 2], rel=0.1)


def test_char_transformer_example(tmp_path, capsys):
    sentence = "the quick brown fox jumps over the lazy dog. "
    (tmp_path / "text").write_text(sentence * 20)
    run_script(EXAMPLES / "char_transformer.py", ["--text", str(tmp_path / "text"), "--steps", "100"])
    assert sentence * 2 in capsys.readouterr().out


def test_plain_pytorch_example_gives_pytorchs_numbers(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["plain_pytorch.py"])
    runpy.run_path(str(EXAMPLES / "plain_pytorch.py"), run_name="__main__")
    expected = numbers_printed(capsys)
    run_script(EXAMPLES / "plain_pytorch.py")
    assert numbers_printed(capsys) == pytest.approx(expected, abs=5e-3) and expected[-1] > 0.9
