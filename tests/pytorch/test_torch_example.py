"""The training example, beside stock PyTorch and under torchrun."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from switching import exact_convolutions, taking
from torch_calls import device, torch  # noqa: F401

EXAMPLE = Path(__file__).parents[2] / "examples/train_autoencoder.py"
train = runpy.run_path(str(EXAMPLE))["train"]


def run(*options, launcher=()):
    command = [sys.executable, *launcher, EXAMPLE, *options]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def weights(done):
    assert done.returncode == 0, done.stderr
    return re.findall(r"weights (\w+)", done.stdout)


def test_the_losses_fall_and_track_stock_pytorchs(device):
    with exact_convolutions():
        stock = train(torch.device(device), 40, 8)[1]
        with taking(5 * 40):  # a layer with one input channel counts as depthwise
            own = train(torch.device(device), 40, 8)[1]
    assert own == pytest.approx(stock, rel=0.02)
    assert own[-1] < own[0] / 4


def test_two_processes_learn_what_one_does():
    torchrun = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")
    done = run("--cpu", "--steps=11", "--batch=8", launcher=(*torchrun, "--nproc-per-node=2"))
    first, second = weights(done)
    assert first == second
    alone = train(torch.device("cpu"), 11, 8)[1]
    shown = [float(loss) for loss in re.findall(r"loss (\S+)", done.stdout)]
    assert shown == pytest.approx(alone[::10], rel=1e-3)


@pytest.mark.gpu
def test_deterministic_runs_end_with_the_same_weights_where_stock_pytorch_refuses():
    first, second = (run("--deterministic", "--steps=30") for _ in range(2))
    assert len(weights(first)) == 1 and weights(first) == weights(second)
    assert "on cuda" in first.stdout and first.stdout.count("30 taken, 0 left") == 4
    stock = run("--deterministic", "--stock", "--steps=1")
    assert re.search("_backward.* does not have a deterministic implementation", stock.stderr)
