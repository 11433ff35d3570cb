"""The manual's pictures are those that scripts/draw_pictures.py draws."""

import runpy
import sys

import numpy as np
from PIL import Image, ImageDraw
from processes import ROOT

PICTURES = ["corner_conventions.png", "padding_modes.png", "resize_filters.png"]
TOLERANCE = 4  # of 255, since JPEG decoders round the photograph differently


def draw(folder, label_ink, monkeypatch):
    """Each label becomes a box, with room for another Pillow's rendering of the font."""

    def cover_label(canvas, xy, text, fill, font, anchor):
        left, top, right, bottom = canvas.textbbox(xy, text, font, anchor)
        slack = 4 + (right - left) // 20
        canvas.rectangle((left - slack, top - 4, right + slack, bottom + 4), label_ink)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", cover_label)
    monkeypatch.setattr(sys, "argv", ["draw_pictures.py", str(folder)])
    runpy.run_path(str(ROOT / "scripts/draw_pictures.py"), run_name="__main__")
    assert sorted(path.name for path in folder.iterdir()) == PICTURES
    return folder


def test_the_published_pictures_are_those_that_the_script_draws(tmp_path, monkeypatch):
    folders = [draw(tmp_path / ink, ink, monkeypatch) for ink in ("black", "white")]
    for name in PICTURES:
        black, white, published = (
            np.asarray(Image.open(folder / name), int) for folder in (*folders, ROOT / "docs")
        )
        stale = f"docs/{name} is out of date: run scripts/draw_pictures.py"
        assert black.shape == published.shape, stale
        unlabelled = black == white
        assert unlabelled.mean() > 0.8
        assert np.abs(black - published)[unlabelled].max() <= TOLERANCE, stale
