"""The cache of the tests' own builds."""

import shutil

import cache
import pytest


def test_a_result_is_made_once_for_each_source_and_again_once_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    make = iter("abc").__next__
    assert [cache.text(make, source) for source in ("old", "old", "new")] == ["a", "a", "b"]
    shutil.rmtree(tmp_path)
    assert cache.text(make, "old") == "c"


def test_a_failed_build_leaves_nothing(tmp_path):
    with pytest.raises(KeyError), cache.writing(tmp_path / "program") as draft:
        draft.write_text("half")
        raise KeyError
    assert not list(tmp_path.iterdir())
