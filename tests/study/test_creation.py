"""Tests of a study's design, and of the copies that its raters see."""

import random
from collections import Counter

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from framegauge import study
from framegauge.study import design
from framegauge.study.plan import read_plan
from framegauge.video.sources import VideoFile
from framegauge.video.views import SourceRgb

from support import studies
from support.commands import cli
from support.videos import moving, write


@given(st.integers(2, 5), st.integers(1, 30), st.integers(1, 3), st.integers(1, 4), st.booleans())
def test_every_design_is_balanced(models, prompts, seeds, votes, has_ours):
    pairs = design.pairs_of("abcde"[:models], "a" if has_ours else None)
    seeds_by_prompt = {str(prompt): list(map(str, range(seeds))) for prompt in range(prompts)}
    sheets = design.sheets_of(seeds_by_prompt, pairs, votes, random.Random(0))
    trials = [trial for sheet in sheets for trial in sheet]
    assert list(Counter(map(frozenset, trials)).values()) == [votes] * (prompts * len(pairs))
    assert all(len(set(map(frozenset, sheet))) == len(sheet) <= 40 for sheet in sheets)
    assert max(map(len, sheets)) - min(map(len, sheets)) <= 1
    for sides in (Counter(trials), Counter((left.model, right.model) for left, right in trials)):
        assert all(abs(count - sides[pair[::-1]]) <= 1 for pair, count in sides.items())


def test_each_sheet_has_a_check_on_each_side(folder):
    plan = read_plan(folder)
    assert [sorted(filter(None, map(plan.right_answer, sheet))) for sheet in plan.sheets] == [["a", "b"]] * 3


def test_a_spoiled_copy_is_frozen(folder):
    name = next(name for name, copy in read_plan(folder).copies.items() if copy.is_spoiled)
    frames = np.array([frame.view(SourceRgb()) for frame in VideoFile.open(folder / "videos" / name).frames()], int)
    assert np.abs(frames - frames[0]).mean() < 1


def test_the_copies_have_no_sound_and_nothing_that_names_their_model(tmp_path, folders):
    with (
        av.open(write(tmp_path / "source.mp4", audio=True)) as source,
        av.open(folders[0] / "0-0_ema.mp4", "w") as tagged,
    ):
        tagged.metadata["title"] = studies.MODELS[0]
        streams = [tagged.add_stream_from_template(stream) for stream in source.streams]
        for packet in (packet for packet in source.demux() if packet.dts is not None):
            packet.stream = streams[packet.stream.index]
            tagged.mux(packet)
    for path in (study.create(folders, tmp_path / "study", tmp_path / "prompts.txt").folder / "videos").iterdir():
        assert studies.MODELS[0].encode() not in path.name.encode() + path.read_bytes()
        with av.open(path) as copy:
            assert not copy.streams.audio


def test_create_says_what_the_study_needs_and_what_gives_a_model_away(tmp_path, folders, out):
    write(folders[0] / "0-0_ema.mp4", moving(4, 65, 64), pixels="yuv444p")
    result = cli("study", "create", *folders, "--prompts", tmp_path / "prompts.txt", "--out", out)
    assert "3 raters, who each see up to 4 pairs in about 1 minute" in result.stdout
    assert "differ in size" in result.stderr


def test_only_seeds_that_every_model_has_are_paired(tmp_path):
    folders = studies.write_models(tmp_path, seeds=2)
    (folders[1] / "0-0_ema.mp4").unlink()
    copies = read_plan(study.create(folders, tmp_path / "study", tmp_path / "prompts.txt").folder).copies.values()
    assert {copy.seed for copy in copies if copy.prompt == studies.PROMPTS[0]} == {"1"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--question", "moton"], "Unknown question"),
        (["--ours", "nobody"], "Unknown model"),
        (["--votes-per-item", 0], "votes per item"),
    ],
)
def test_a_wrong_option_is_refused(tmp_path, folders, out, options, message):
    assert (
        message
        in cli(
            "study", "create", *folders, "--prompts", tmp_path / "prompts.txt", "--out", out, *options, code=2
        ).stderr
    )


def test_a_broken_video_is_refused_by_name_and_nothing_is_written(tmp_path, folders, out):
    (folders[1] / "1-0_ema.mp4").write_bytes(b"broken")
    result = cli("study", "create", *folders, "--prompts", tmp_path / "prompts.txt", "--out", out, code=2)
    assert "birchwood/1-0_ema.mp4" in result.stderr
    assert not out.exists()


def test_an_existing_study_is_never_replaced(tmp_path, folders, folder):
    assert (
        "not empty"
        in cli("study", "create", *folders, "--prompts", tmp_path / "prompts.txt", "--out", folder, code=2).stderr
    )
