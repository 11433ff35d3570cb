"""`cudnn-ops run`: what it runs, which processes it reaches, and what it passes through."""

import os
import pty
import signal
import subprocess
import sys
import venv

import pytest
from processes import PATH_WITH_ROOT, ROOT, python
from scipy_switching import counts

LAUNCHER = "-m", "cudnn_ops", "run"
ZOOM = "import scipy.ndimage; scipy.ndimage.zoom([1.0], 2)"
reporting = pytest.mark.parametrize("report", [(), ("--report",)])


def launched(*arguments, **options):
    return python(*LAUNCHER, *arguments, **options)


def written(folder, text, name="program.py"):
    (folder / name).write_text(text)
    return folder / name


def test_a_script_runs_as_under_python(tmp_path):
    written(tmp_path, "CODE = 7", "beside.py")
    script = written(
        tmp_path, "import sys, beside; print(__name__, sys.argv); sys.exit(beside.CODE)"
    )
    given = [os.path.relpath(script, ROOT), "--report", "-m", "--", "x"]
    for report in (), ("--report",):
        done = launched(*report, *given)
        assert (done.stdout, done.returncode) == (f"__main__ {given}\n", 7)
        assert ("saw calls in 0 processes" in done.stderr) == bool(report)


def test_a_module_a_program_and_pythons_own_options(tmp_path):
    assert "February 2024" in launched("-m", "calendar", "2024", "2").stdout
    done = launched("--report", "sh", "-c", f"{sys.executable} -c '{ZOOM}'; exit 3")
    assert done.returncode == 3 and counts(done.stderr) == (0, 1)
    script = written(tmp_path, "import sys; print(sys.flags.optimize)", "no_suffix")
    assert python("-O", *LAUNCHER, script).stdout == "1\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ((), 2, "name a script or a program"),
        (("no.py",), 127, "there is no script or program no.py"),
        (("--only", "zoom,label", "true"), 2, "got 'label'"),
    ],
)
def test_a_bad_command_is_named(arguments, status, message):
    done = launched(*arguments)
    assert done.returncode == status and message in done.stderr


def test_check_is_what_no_command_does():
    plain, named = python("-m", "cudnn_ops", "--json"), python("-m", "cudnn_ops", "check", "--json")
    assert plain.returncode == named.returncode and named.stdout.startswith("{")


def test_a_switch_comes_with_its_library_and_not_before(tmp_path):
    script = written(
        tmp_path,
        "import sys; assert not {'numpy', 'scipy', 'torch', 'cupy'} & sys.modules.keys()\n"
        f"{ZOOM}; scipy.ndimage.shift([1.0], 1)\n"
        "assert not {'torch', 'cupy', 'cudnn_ops._ops'} & sys.modules.keys()\n"
        "assert type(scipy.ndimage.__loader__) is type(scipy.__spec__.loader)",
    )
    done = launched("--report", "--only", "zoom,grid_sample", script)
    assert done.returncode == 0 and counts(done.stderr) == (0, 1), done.stderr


def test_the_programs_own_requests_come_first(tmp_path):
    script = written(
        tmp_path,
        f"from cudnn_ops import ndimage\nwith ndimage.enable(always=True): {ZOOM}\n{ZOOM}",
    )
    assert counts(launched("--report", script).stderr) == (1, 1)
    script = written(tmp_path, f"from cudnn_ops import ndimage; ndimage.disable(); {ZOOM}")
    assert counts(launched("--report", script).stderr) == (0, 0)


CHILDREN = f"""
import multiprocessing, subprocess, sys, time
def work(queue):
    exec({ZOOM!r})
    queue.put(0)
    time.sleep(60)
if __name__ == "__main__":
    exec({ZOOM!r})
    subprocess.run([sys.executable, "-c", {ZOOM!r}], check=True)
    for method in ("fork", "spawn", "forkserver"):
        context = multiprocessing.get_context(method)
        queue = context.SimpleQueue()
        child = context.Process(target=work, args=(queue,))
        child.start(), queue.get(), child.kill(), child.join()
"""


def test_the_report_adds_up_every_kind_of_child_though_they_are_killed(tmp_path):
    done = launched("--report", written(tmp_path, CHILDREN), TMPDIR=str(tmp_path))
    assert "in 5 processes" in done.stderr and counts(done.stderr) == (0, 5), done.stderr
    assert not list(tmp_path.glob("cudnn_ops*"))


# Nothing may keep the process group alive, or one of Gloo's threads can wake as Python exits, and
# abort the process. The model would, and so would a later first import of torch.distributed.nn.
TRAINING = """
import torch, torch.distributed as dist, torch.distributed.nn, torch.nn.functional as F
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Conv2d(1, 1, 1))
F.interpolate(model(torch.ones(1, 1, 2, 2)), scale_factor=2).sum().backward()
del model
dist.destroy_process_group()
"""


def test_both_ranks_of_a_training_script_have_the_switch(torch, tmp_path):
    torchrun = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
    done = launched("--report", *torchrun, "--nproc-per-node=2", written(tmp_path, TRAINING))
    assert done.returncode == 0 and "in 2 processes" in done.stderr, done.stderr
    assert "interpolate: 0 taken, 2 left to PyTorch" in done.stderr


def test_pytorchs_own_launcher_takes_only_its_calls_whichever_is_imported_first(torch, tmp_path):
    script = written(
        tmp_path,
        f"import cudnn_ops.torch, torch; {ZOOM}; torch.pixel_shuffle(torch.ones(4, 1, 1), 2)",
    )
    done = python("-X", "importtime", "-m", "cudnn_ops.torch", "--report", script)
    assert "pixel_shuffle: 0 taken, 1 left" in done.stderr and "zoom:" not in done.stderr
    assert done.stderr.count(" torch.torch_version\n") == 1  # so not in the launcher too


def test_a_pytorch_that_does_not_fit_gets_a_warning(tmp_path):
    written(tmp_path, "__version__ = '1.13'", "torch.py")
    done = launched(written(tmp_path, "import torch; print('ran')"))
    assert done.stdout == "ran\n" and "PyTorch 1.13 is too old" in done.stderr


def test_the_users_own_sitecustomize_runs(tmp_path):
    written(tmp_path, "MINE = 1", "sitecustomize.py")
    script = written(tmp_path, f"import sitecustomize; print(sitecustomize.MINE); {ZOOM}")
    done = launched("--report", script, PYTHONPATH=f"{tmp_path}:{PATH_WITH_ROOT}")
    assert done.stdout == "1\n" and counts(done.stderr) == (0, 1)


def test_a_python_that_lacks_the_package_runs_as_usual(tmp_path):
    venv.create(tmp_path)
    program = tmp_path / "bin/python", "-P", "-c", "import sys; print(sys.path, sys.meta_path[:1])"
    usual = subprocess.run(
        program, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": ""}
    )
    done = launched(*program, PYTHONPATH="")
    assert (done.stdout, done.stderr) == (usual.stdout, "")


WAITING = """
import signal, sys, time
signal.signal(signal.SIGUSR1, lambda *_: sys.exit(5))
print(flush=True)
for _ in range(600):  # a signal that comes just before a sleep is handled only after it
    time.sleep(0.1)
"""


@reporting
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGKILL])
def test_signals_pass_through(tmp_path, report, number):
    command = [sys.executable, *LAUNCHER, *report, written(tmp_path, WAITING)]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, env=environment) as process:
        process.stdout.readline()
        process.send_signal(number)
        process.communicate(timeout=30)  # which needs the program's end of the pipe closed too
    assert process.returncode == (5 if number == signal.SIGUSR1 else -number)


@reporting
def test_a_program_dies_of_a_closed_pipe(report):
    assert launched(*report, "sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE


COUNTING = """
import signal, sys, time
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(0))
print("ready", flush=True)
while not seen: time.sleep(0.01)
time.sleep(0.5)
sys.exit(len(seen))
"""


def test_ctrl_c_arrives_once(tmp_path):
    script, (terminal, its_side) = written(tmp_path, COUNTING), pty.openpty()
    command = [sys.executable, *LAUNCHER, "--report", script]
    with subprocess.Popen(command, cwd=ROOT, preexec_fn=lambda: os.login_tty(its_side)) as process:
        assert b"ready" in os.read(terminal, 100)
        os.write(terminal, b"\x03")
    os.close(terminal), os.close(its_side)
    assert process.returncode == 1
