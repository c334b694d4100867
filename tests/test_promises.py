"""What each release offered still works. The files under data/releases are never regenerated."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from framegauge import checks, grounding, quality, report
from framegauge.grounding.backends import open_chat
from framegauge.models.chat.messages import Request, Timing

from support import interface
from support.commands import load

DATA = Path(__file__).parent / "data"
RELEASES = sorted((DATA / "releases").glob("*.interface.json"))
# The defaults that differ from a release's, on purpose. On a CPU they mean what they did; docs/performance.md has both.
NEW_DEFAULTS = {"precision": ("float32", "auto"), "gpu_memory": (0.5, None)}


def with_new_default(name, described, spell):
    old, new = NEW_DEFAULTS.get(name.lstrip("-").replace("-", "_"), ("", ""))
    return described.replace(spell(old), spell(new)) if old else described


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_public_names_and_arguments(release):
    today = interface.python_names()
    for name, arguments in load(release)["python"].items():
        released = [with_new_default(argument.split()[0], argument, repr) for argument in arguments]
        positional = [argument for argument in released if "KEYWORD_ONLY" not in argument]
        assert today[name][: len(positional)] == positional, name
        assert set(released) <= set(today[name]), name
        assert not [argument for argument in set(today[name]) - set(released) if argument.endswith("required")], name


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_flags(release):
    released, today = load(release)["flags"], interface.flags()
    for flag, described in released.items():
        allowed = with_new_default(flag.split()[-1], described, str), described.replace("required", "None")
        assert today.get(flag) in allowed, flag


def stored_keys(folder):
    with closing(sqlite3.connect(folder / "framegauge.sqlite")) as store:
        return {key: json.loads(signature) for key, signature in store.execute("SELECT key, signature FROM records")}


def keys_of_every_metric(tmp_path, checkpoints, tiny_clip, server):
    videos, out = tmp_path / "m", tmp_path / "out"
    videos.mkdir()
    shutil.copy(DATA / "format-1/model/1_240_ori6.mp4", videos)
    (prompts := tmp_path / "p.csv").write_text("id,prompt\n1,A texture.\n")
    options = {"checkpoints": checkpoints, "encoder": tiny_clip, "width": 96, "height": 64, "device": "cpu"}
    for suite in ("helios", "lite"):
        for short in (False, True):
            scorer = quality.Scorer(suite, short=short, judge=quality.Judge(server.url, "judge"), **options)
            scorer.score_folders(videos, out, prompts)
    grounding.select_frames(videos, out, encoder=grounding.Encoder(tiny_clip, "cpu"))
    return stored_keys(out)


def keys_of_requests(tiny_qwen):
    images, video = Request((b"a", b"b"), "When?"), Request((b"a", b"b"), "When?", Timing(1000.0, (0, 500), 1000))
    models = {
        "named": grounding.Model("openai", "served", url="http://localhost:8000/v1"),
        "unnamed": grounding.Model("openai", url="http://localhost:8000/v1"),
        "local": grounding.Model("transformers", tiny_qwen),
    }
    return {name: [request.key(open_chat(model)) for request in (images, video)] for name, model in models.items()}


@pytest.fixture
def fixed_hashes(monkeypatch):
    """The tests' weights are random, and their bytes depend on the libraries that save them."""
    monkeypatch.setattr("framegauge.models.weights._content_hash", lambda path: path.name if path.is_file() else "hub")


def test_signatures_and_store_keys(tmp_path, checkpoints, tiny_clip, tiny_qwen, server, fixed_hashes):
    released = load(DATA / "releases/ef049da.keys.json")
    assert keys_of_every_metric(tmp_path, checkpoints, tiny_clip, server).items() >= released["records"].items()
    assert keys_of_requests(tiny_qwen) == released["requests"]


def test_every_public_class_and_function_has_a_docstring_of_its_own():
    for module in (quality, grounding, report, checks):
        for name in module.__all__:
            assert not (getattr(module, name).__doc__ or name + "(").startswith(name + "("), name
