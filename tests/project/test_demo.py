"""The demo: what it recovers, where it writes, and what it does without a working GPU."""

import os
import re
import runpy
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import why_no_gpu
from PIL import Image
from processes import ROOT, run

import cudnn_ops as ops
from cudnn_ops._runtime import stack

PHOTO = ROOT / "scripts/coffee.jpg"


def demo(folder, *arguments):
    return run(ROOT / "scripts/demo.sh", *arguments, cwd=folder, PYTHON=sys.executable)


@pytest.fixture(scope="module")
def script():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "scripts/demo.py")))


def test_the_demo_recovers_the_transform_and_overwrites_nothing(tmp_path):
    (tmp_path / "demo.png").write_text("mine")
    (tmp_path / "demo-2.png").symlink_to("absent.png")
    done = demo(tmp_path)
    assert done.returncode == 0, done.stderr
    after, before = map(
        float, re.search(r"error +(\S+) pixels .* from (\S+)", done.stdout).groups()
    )
    assert after < 0.1 < 20 < before
    assert re.search(
        "the CPU.*backend +reference" if why_no_gpu() else "the GPU.*backend +native",
        done.stdout,
        re.DOTALL,
    )
    assert (tmp_path / "demo.png").read_text() == "mine"
    assert Image.open(tmp_path / "demo-3.png").width == 3 * 512
    assert len(list(tmp_path.iterdir())) == 3


def test_the_demo_says_when_it_cannot_work(tmp_path):
    (tmp_path / "notes.png").write_text("not a picture")
    Image.new("L", (8, 8)).save(tmp_path / "tiny.png")
    Image.new("RGBA", (40, 40)).save(tmp_path / "blank.png")
    expected = {
        "absent": "Cannot read",
        "notes": "Cannot read",
        "tiny": "too small",
        "blank": "not recovered",
    }
    for name, message in expected.items():
        assert not list(tmp_path.glob("demo*"))
        done = demo(tmp_path, f"{name}.png")
        assert done.returncode == 1 and message in done.stdout + done.stderr
        assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "box", [(0, 160, 600, 240), (0, 320, 600, 400), (0, 0, 80, 400), (260, 0, 340, 400)], ids=str
)
def test_strips_are_recovered(xp, script, box, tmp_path):
    Image.open(PHOTO).crop(box).save(tmp_path / "strip.png")
    strip, hidden = script.load(tmp_path / "strip.png"), script.hidden_transform(0)
    found = script.recover(xp, strip, script.warp(xp, strip, hidden))
    assert script.corner_error(found, hidden, strip.size) < script.MAX_ERROR


@pytest.mark.parametrize(
    "output",
    [".", "absent/demo.png", "/proc/demo.png", "x" * 300],
    ids=["folder", "no folder", "read-only folder", "long name"],
)
def test_the_output_is_checked_before_the_work(script, output, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["demo.py", "--output", output])
    with pytest.raises(SystemExit, match="Cannot write .* Choose another --output"):
        script.main()
    assert not capsys.readouterr().out and not list(tmp_path.iterdir())


def test_a_write_that_fails_leaves_no_file(script, tmp_path):
    with pytest.raises(SystemExit, match="Cannot write"):
        script.save(Image.new("CMYK", (1, 1)), tmp_path / "demo.png")  # PNG has no such mode
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "error",
    [ops.SetupError("NVRTC cannot be loaded", "install it"), PermissionError("kernel_cache")],
    ids=["broken stack", "unwritable cache"],
)
def test_a_first_kernel_that_fails_leaves_the_cpu(script, error, monkeypatch):
    def fail(*arguments, **options):
        raise error

    monkeypatch.setattr(stack, "working_cupy", lambda: np)
    monkeypatch.setattr(ops, "spatial_transformer_backward", fail)
    assert re.match("the CPU: .*(NVRTC cannot|kernel_cache)", script.array_library()[1])


def test_a_broken_cupy_that_cannot_be_replaced_leaves_the_cpu(tmp_path):
    """A copy of the scripts meets a driver, a CuPy that raises, and a .venv whose pip fails."""
    for name, text in {
        "scripts/demo.sh": (ROOT / "scripts/demo.sh").read_text(),
        "scripts/demo.py": (ROOT / "scripts/demo.py").read_text(),
        "scripts/environment.sh": (ROOT / "scripts/environment.sh").read_text(),
        ".venv/bin/python": '#!/bin/sh\n[ "$*" = "- pip" ]',
        "nvidia-smi": "#!/bin/sh\necho CUDA Version: 12.8",
        "cupy.py": "raise OSError('libcudart is damaged')",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    Image.open(PHOTO).resize((72, 48)).save(tmp_path / "small.png")
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    done = run("scripts/demo.sh", "small.png", cwd=tmp_path, PYTHON=sys.executable, **environment)
    assert done.returncode == 0 and "could not be installed" in done.stderr, done.stderr
    assert re.search("the CPU: .*libcudart is damaged", done.stdout)
