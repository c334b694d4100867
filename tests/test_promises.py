"""What each release offered still works. The files under data/releases are never regenerated."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from framegauge import checks, grounding, quality, report
from framegauge.grounding.inference.backends import open_chat
from framegauge.models.chat.messages import Request, Timing
from framegauge.models.chat.server import OpenAiChat

from support import interface
from support.commands import load

DATA = Path(__file__).parent / "data"
RELEASES = sorted((DATA / "releases").glob("*.interface.json"))


def without_default(argument):
    """CHANGELOG.md says where a default has changed. A required argument must not become one."""
    name, kind, default = argument.split(maxsplit=2)
    return f"{name} {kind} {'required' if default == 'required' else 'optional'}"


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_public_names_and_arguments(release):
    today = {name: list(map(without_default, arguments)) for name, arguments in interface.python_names().items()}
    for name, arguments in load(release)["python"].items():
        released = list(map(without_default, arguments))
        positional = [argument for argument in released if "KEYWORD_ONLY" not in argument]
        assert today[name][: len(positional)] == positional, name
        assert set(released) <= set(today[name]), name
        assert not [argument for argument in set(today[name]) - set(released) if argument.endswith("required")], name


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_flags(release):
    released, today = load(release)["flags"], interface.flags()
    for flag, described in released.items():
        assert today[flag].partition(",")[0] == described.partition(",")[0], flag


def stored_keys(folder):
    with closing(sqlite3.connect(folder / "framegauge.sqlite")) as store:
        return {key: json.loads(signature) for key, signature in store.execute("SELECT key, signature FROM records")}


def keys_of_every_metric(tmp_path, checkpoints, tiny_clip, server):
    videos, out = tmp_path / "m", tmp_path / "out"
    videos.mkdir()
    shutil.copy(DATA / "format-1/model/1_240_ori6.mp4", videos)
    (prompts := tmp_path / "p.csv").write_text("id,prompt\n1,A texture.\n")
    options = {"checkpoints": checkpoints, "width": 96, "height": 64, "device": "cpu"}
    judge = quality.Judge(server.url, "judge", "builtin")
    for suite, its_options in {"helios": {"judge": judge}, "lite": {"encoder": tiny_clip}}.items():
        for short in (False, True):
            scorer = quality.Scorer(suite, short=short, **options, **its_options)
            scorer.score_folders(videos, out, prompts)
    grounding.select_frames(videos, out, task="builtin", encoder=grounding.Encoder(tiny_clip, "cpu"))
    return stored_keys(out)


def keys_of_requests(tiny_qwen):
    images, video = Request((b"a", b"b"), "When?"), Request((b"a", b"b"), "When?", Timing(1000.0, (0, 500), 1000))
    models = {
        "named": grounding.Model("openai", "served", url="http://localhost:8000/v1"),
        "unnamed": grounding.Model("openai", url="http://localhost:8000/v1"),
        "local": grounding.Model("transformers", tiny_qwen),
    }
    chats = {name: open_chat(model) for name, model in models.items()}
    signatures = {name: getattr(chat, "earlier_signature", chat.signature) for name, chat in chats.items()}
    return {name: [request.key(signature) for request in (images, video)] for name, signature in signatures.items()}


def test_signatures_and_store_keys(tmp_path, checkpoints, tiny_clip, tiny_qwen, server, fixed_hashes, monkeypatch):
    monkeypatch.setattr(OpenAiChat, "_listed_models", lambda chat: [])
    released = load(DATA / "releases/ef049da.keys.json")
    # A judge's values are now stored under its server too. They are made again from its stored replies.
    # The diagnostics have a new revision.
    changed = ("naturalness", "signs")
    records = {key: signature for key, signature in released["records"].items() if signature["metric"] not in changed}
    assert keys_of_every_metric(tmp_path, checkpoints, tiny_clip, server).items() >= records.items()
    assert keys_of_requests(tiny_qwen) == released["requests"]


def test_every_public_class_and_function_has_a_docstring_of_its_own():
    for module in (quality, grounding, report, checks):
        for name in module.__all__:
            assert not (getattr(module, name).__doc__ or name + "(").startswith(name + "("), name
