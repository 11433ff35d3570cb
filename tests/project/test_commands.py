"""The manual: its examples, its links and its published figures."""

import ast
import importlib.util
import json
import re
import shlex
import sys
import textwrap
from collections import Counter
from urllib.parse import unquote

import pytest
from conftest import unavailable
from processes import PATH_WITH_ROOT, ROOT, python

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
FENCE = re.compile(
    r"^ *(?P<fence>`{3,}|~{3,})(?P<label>.*)\n(?P<code>(?s:.*?))^ *(?P=fence) *$", re.MULTILINE
)
OPTIONAL = {"cupy", "cupyx", "dask", "distributed", "jax", "torch", "transformers", "zarr"}


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def read(page):
    return page.read_text(encoding="utf-8")


def script_of(text):
    """The ```python blocks in order, each on its own lines, so that a traceback fits the page."""
    script = ""
    for block in FENCE.finditer(text):
        if block["label"] == "python":
            script += "\n" * (text.count("\n", 0, block.start("code")) - script.count("\n"))
            script += textwrap.dedent(block["code"])
    return script


def looks_like_python(label, code):
    if re.match(r"i?py", label.strip(), re.IGNORECASE):
        return True
    if re.search(r"^ *(>>> |import \w|from [\w.]+ import )", code, re.MULTILINE):
        return True
    if label.strip() not in ("", "text"):
        return False
    try:
        tree = ast.parse(textwrap.dedent(code))
    except SyntaxError:  # as for a signature with a bare `*`
        return False
    return any(isinstance(node, ast.Assign | ast.Call) for node in ast.walk(tree))


def unrun_examples(text):
    blocks = [block for block in FENCE.finditer(text) if block["label"] != "python"]
    return [block[0] for block in blocks if looks_like_python(block["label"], block["code"])]


def anchors(text):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ +(.*?) *$", FENCE.sub("", text), re.MULTILINE)
    titles = [re.sub(r"\]\(.*?\)", "", heading).lower() for heading in headings]
    counts = Counter(re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles)
    return {f"{name}-{i}" if i else name for name, count in counts.items() for i in range(count)}


def broken_links(page):
    def is_broken(link):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists():
            return True
        return bool(anchor) and target.suffix == ".md" and anchor not in anchors(read(target))

    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", read(page)))
    links = re.findall(r"(?:\]\(|\b(?:src|href)=\")([^)\"\s]+)", prose)
    return [link for link in links if not re.match(r"\w+:", link) and is_broken(link)]


@pytest.mark.unsanitized
@each([page for page in PAGES if script_of(read(page))])
def test_the_examples_run(xp, page, tmp_path, pytestconfig):
    """A page is one script, in its own process and folder. On the CPU, NumPy stands in for CuPy."""
    script = script_of(read(page)).replace("import cupy as cp", f"import {xp.__name__} as cp")
    imported = re.findall(r"^ *(?:import|from) (?:cudnn_ops\.)?(\w+)", script, re.MULTILINE)
    for name in OPTIONAL.intersection(imported):
        if not importlib.util.find_spec(name):
            unavailable(pytestconfig, "--require-tools", f"{name} is not installed")
    path = tmp_path / f"{page.stem}_examples.py"
    path.write_text(script, encoding="utf-8")
    done = python(
        path, cwd=tmp_path, PYTHONPATH=PATH_WITH_ROOT, HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1"
    )
    assert done.returncode == 0, done.stderr


@each(PAGES)
def test_the_examples_are_labelled_python_and_the_links_lead_somewhere(page):
    assert (unrun_examples(read(page)), broken_links(page)) == ([], [])


@pytest.mark.parametrize(
    ("label", "code", "is_example"),
    [
        ("py", "x", True),
        ("python title", "x", True),
        ("", "f(x)", True),
        ("text", "y = x", True),
        ("console", ">>> x", True),
        ("sh", "from a.b import c", True),
        ("text", "f(x, *, mode=None)", False),
        ("sh", "PYTHON=python3", False),
    ],
)
def test_python_under_another_label_is_found(label, code, is_example):
    assert bool(unrun_examples(f"- A list:\n\n  ```{label}\n  {code}\n  ```\n")) == is_example


def test_broken_links_are_found(tmp_path):
    good, bad = ["#its-ab", "a.md#its-ab-1"], ["#comment", "a.md#its-ab-2", "b.md"]
    links = " ".join(f"[`name`]({link})" for link in good + bad)
    page = tmp_path / "a.md"
    page.write_text(f"# It's `a.b`\n## It's `a.b`\n```sh\n# comment\n```\n{links}\n")
    assert broken_links(page) == bad


@pytest.fixture
def report(torch, jax, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return importlib.import_module("report")


def test_the_figures_and_the_index_are_those_of_the_published_run_and_the_docstrings(report):
    results = json.loads(read(report.PUBLISHED))
    stale = [path.name for path, text in report.files(results).items() if read(path) != text]
    assert not stale, "run scripts/report.py"
    marks = re.findall(r"<!-- generated: (.+) -->\n\n.", "".join(map(read, PAGES)))
    assert sorted(marks) == sorted(report.parts(results))  # each stands once


def test_another_run_or_docstring_changes_the_pages(report, monkeypatch):
    results = json.loads(read(report.PUBLISHED))
    for model in results["whole models"]:
        model["wall"] = [4, 3] if "ResNet-50" in model["name"] else [10, 11]
    results["machine"]["releases"]["torch"] = "2.99.1+cu130"
    monkeypatch.setattr(importlib.import_module("cudnn_ops").resize, "__doc__", "``New``.\n\nMore.")
    texts = {path.name: text for path, text in report.files(results).items()}
    assert "| Restormer, 768x768 | PyTorch 2.99 | 1.1x |" in texts["README.md"]
    assert "median is 1.10x, and the least is 0.75x (ResNet-50, one image)" in texts["README.md"]
    assert "| ResNet-50, one image | PyTorch | 0.75 |" in texts["performance.md"]
    assert "| [`resize`](resize.md) | `New`. |" in texts["functions.md"]


LAUNCHES = sorted(set(re.findall(r"^cudnn-ops (run .*)", "".join(map(read, PAGES)), re.MULTILINE)))


@pytest.mark.parametrize("line", LAUNCHES)
def test_the_launchers_examples_run(line, tmp_path):
    """Each program that they name is replaced by one that says whether it has the switch."""
    program = f"#!{sys.executable}\nimport scipy.ndimage, cudnn_ops.ndimage as n; print(n.report())"
    (tmp_path / "package").mkdir()
    for name in "program.py", "train.py", "package/module.py", "nnUNetv2_predict", "torchrun":
        (tmp_path / name).write_text(program)
        (tmp_path / name).chmod(0o755)
    paths = {"PYTHONPATH": PATH_WITH_ROOT, "PATH": str(tmp_path)}
    done = python("-m", "cudnn_ops", *shlex.split(line, comments=True), cwd=tmp_path, **paths)
    assert done.returncode == 0 and "switch is on" in done.stdout, done.stderr
