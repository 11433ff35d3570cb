"""The commands that a user runs, and the examples in the docs."""

import json
import re
import runpy
import sys

import pytest
from conftest import why_no_gpu
from PIL import Image
from processes import ROOT, run


def demo(folder, *arguments):
    return run(ROOT / "scripts/demo.sh", *arguments, cwd=folder, PYTHON=sys.executable)


def test_the_demo_recovers_the_transform_and_overwrites_nothing(tmp_path):
    (tmp_path / "demo.png").write_text("mine")
    done = demo(tmp_path)
    assert done.returncode == 0, done.stderr
    after, before = map(
        float, re.search(r"error +(\S+) pixels .* from (\S+)", done.stdout).groups()
    )
    assert after < 0.5 < 20 < before
    assert re.search(
        "the CPU.*backend +reference" if why_no_gpu() else "the GPU.*backend +native",
        done.stdout,
        re.DOTALL,
    )
    assert (tmp_path / "demo.png").read_text() == "mine"
    assert Image.open(tmp_path / "demo-2.png").width == 3 * 512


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
        done = demo(tmp_path, f"{name}.png")
        assert done.returncode == 1 and message in done.stdout + done.stderr
        assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_the_examples_run_and_the_links_lead_somewhere(xp, page, request):
    """Without a GPU, NumPy stands in for CuPy."""
    text, namespace = page.read_text(), {}
    if "\nimport torch\n" in text:
        request.getfixturevalue("torch")
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(block.replace("import cupy as cp", f"import {xp.__name__} as cp"), namespace)
    for link in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / link).exists()


def test_the_published_tables_and_chart_are_those_of_the_published_run():
    report, docs = runpy.run_path(str(ROOT / "scripts/report.py")), ROOT / "docs"
    results = json.loads((docs / "benchmark.json").read_text())
    text = (docs / "performance.md").read_text()
    assert report["page"](text, results) == text
    assert all(table in text for table in report["tables"](results).values())
    assert report["chart"](results) == (docs / "speed.svg").read_text(encoding="utf-8")
