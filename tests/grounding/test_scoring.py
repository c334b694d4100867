"""Tests of how predicted segments are matched with annotated ones and scored, and of which files are refused."""

import json
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from framegauge import FramegaugeError, grounding
from framegauge.grounding.data.segments import Segment
from framegauge.grounding.evaluation import matching

from support.commands import cli, load, save
from support.results import clip

MOUTH, TOUCH = "Food in Mouth", "Contacting Food"
segments = st.lists(
    st.builds(lambda a, n: Segment(a / 2, (a + n) / 2), st.integers(0, 12), st.integers(1, 8)), max_size=5
)


@given(segments, segments, st.sampled_from([0.05, 0.1, 0.25, 0.3, 0.5, 0.75, 1.0]))
def test_matching_equals_brute_force(predicted, true, threshold):
    def iou(a, b):
        return max(0, min(a.end, b.end) - max(a.start, b.start)) / (max(a.end, b.end) - min(a.start, b.start))

    shorter, longer = sorted((predicted, true), key=len)
    assignments = (
        [v for a, b in zip(shorter, order, strict=True) if (v := iou(a, b)) >= threshold]
        for order in permutations(longer, len(shorter))
    )
    tp, total_iou = max((len(ious), sum(ious)) for ious in assignments)
    [matched] = matching.match({"a": predicted}, {"a": true}, [threshold])
    assert matched.counts == {"a": (tp, len(predicted) - tp, len(true) - tp)}
    assert sum(matched.ious["a"]) == pytest.approx(total_iou)
    assert matched.errors.total() == len(predicted) + len(true) - 2 * tp


@pytest.fixture
def score(tmp_path):
    def run(annotations, predictions, **options):
        return grounding.score(
            save(tmp_path / "a.json", annotations), save(tmp_path / "p.json", predictions), **options
        )

    return run


def test_missing_videos_are_listed_and_also_scored_as_misses(score):
    annotations = [clip(name, (MOUTH, 1, 2)) for name in "ab"]
    data = score(annotations, {"a": {"food_in_mouth": [[2, 1], [4, 4]]}, "z": {}}, thresholds=[0.5]).data
    assert data["coverage"] == {"annotated": 2, "evaluated": 1, "missing": ["b"], "not_annotated": ["z"]}
    assert data["per_threshold"]["tIoU@0.5"]["per_class"][MOUTH]["F1"] == 1
    assert data["missing_as_misses"]["tIoU@0.5"]["per_class"][MOUTH]["F1"] == 0.6667
    assert data["baseline"]["tIoU@0.5"]["per_class"][MOUTH]["Pred"] == 6


def test_results_are_broken_down_by_error_type_length_and_category(score):
    annotations = [clip("a", (MOUTH, 0, 2), (TOUCH, 4, 4.4)), clip("b", (MOUTH, 0, 6), category="Chips")]
    predictions = {"a": {"food_in_mouth": [[0, 2], [0, 1.9], [1.8, 3], [4, 4.4], [8, 9], [9, 10]]}, "b": {}}
    breakdowns = score(annotations, predictions, thresholds=[0.5]).data["breakdowns"]["tIoU@0.5"]
    assert breakdowns["errors"] == {"missed": 2, "wrong_label": 1, "badly_placed": 1, "duplicate": 1, "background": 2}
    assert {name: row["Recall"] for name, row in breakdowns["by_length"].items()} == {
        "under 0.5 s": 0,
        "2 to 5 s": 1,
        "5 s or more": 0,
    }
    assert {name: row["Macro_F1"] for name, row in breakdowns["by_category"].items()} == {"Cake": 0.0952, "Chips": 0}


def test_mean_average_precision_matches_a_worked_example(score):
    ranked = [([0, 1], 0.9), ([0, 1], 0.8), ([7, 8], 0.7), ([2, 3], 0.6)]
    predictions = {"a": {"prediction": {"food_in_mouth": [{"segment": s, "score": x} for s, x in ranked]}}}
    data = score([clip("a", (MOUTH, 0, 1), (MOUTH, 2, 3), (MOUTH, 5, 6))], predictions, thresholds=[0.5]).data
    # The average precision over the three true segments is (1 + 2/4 + 0) / 3.
    assert data["mAP"] == {"tIoU@0.5": {"per_class": {MOUTH: 0.5}, "mAP": 0.5}}


ANNOTATIONS = [clip("a", (MOUTH, 1.5, 3), (TOUCH, 0, 1)), clip("b")]
PREDICTIONS = {"a": {"food_in_mouth": [[1.5, 2.5]], "contacting_food": [[0, 1]]}, "b": {"food_in_mouth": [[1, 2]]}}


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("1.5", '"1.5"').encode(),
        lambda text: text.replace("1.5", '"1,5"').encode(),
        lambda text: text.replace("1.5", '"0:00:01.5"').encode(),
        lambda text: text.replace(MOUTH, " food in MOUTH").replace("food_in_mouth", MOUTH).encode(),
        lambda text: text.replace("Video Name", "video_name").replace('"Actions": []', '"actions": null').encode(),
    ],
)
def test_other_encodings_and_spellings_of_the_files_give_the_same_scores(score, tmp_path, resave):
    expected = score(ANNOTATIONS, PREDICTIONS).data
    for name, data in (("a.json", ANNOTATIONS), ("p.json", PREDICTIONS)):
        (tmp_path / name).write_bytes(resave(json.dumps(data, indent=1)))
    assert grounding.score(tmp_path / "a.json", tmp_path / "p.json").data == expected


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ((MOUTH, 5, 5), "zero length"),
        ((MOUTH, 1, 2), "duplicate"),
        ((MOUTH, 8, 14), "past the video's end"),
    ],
)
def test_suspicious_annotations_are_reported_with_their_video(score, action, message):
    [problem] = score([clip("x.mp4", (MOUTH, 1, 2), action)], {"x.mp4": {}}).data["problems"]
    assert "x.mp4" in problem and message in problem


@pytest.mark.parametrize(
    ("annotations", "predictions", "message"),
    [
        ([clip("x", (MOUTH, "1,234", 5))], {"x": {}}, r"a\.json, x, action 1: \"Start\" is '1,234'"),
        ([clip("x", (MOUTH, 1, float("nan")))], {"x": {}}, '"End" is nan'),
        ([clip("x"), clip("x")], {"x": {}}, "x is annotated twice"),
        ([{"Video Name": "x"}], {"x": {}}, '"Actions" must be a list'),
        ({"x": {}}, [clip("x")], "no format of annotations(.|\\n)*ELAN(.|\\n)*Charades-STA"),
        ([clip("x")], {"y": {}}, "No video is in both files"),
        ([clip("x")], {"x": [[1, 2]]}, r"p\.json, x: expected an object"),
        ([clip("x")], {"x": {"food_in_mouth": [[0, 1]] * 5001}}, "limit of 5,000"),
    ],
)
def test_input_that_cannot_be_scored_is_refused_with_its_location(score, annotations, predictions, message):
    with pytest.raises(FramegaugeError, match=message):
        score(annotations, predictions)


def test_unreadable_times_and_unknown_keys_are_named(tmp_path):
    annotations = save(tmp_path / "a.json", [clip("x.mp4", (MOUTH, 0, 2))])
    predictions = save(
        tmp_path / "p.json", {"x.mp4": {"food_in_mouth": [["soon", 2], [float("inf"), 3]], "sip": [[1, 2]]}}
    )
    command = "grounding", "score", "--annotations", annotations, "--predictions", predictions
    errors = cli(*command, "--out", tmp_path / "m.json", "--thresholds", "0.2", "0.7", code=1).stderr
    assert "x.mp4, food_in_mouth: cannot read ['soon', 2]" in errors and "'sip'" in errors
    assert load(tmp_path / "m.json")["summary"] == {"num_videos": 1, "thresholds": [0.2, 0.7]}
    assert "would overwrite" in cli(*command, "--out", predictions, code=2).stderr
    assert "between 0 and 1" in cli(*command, "--thresholds", "50", code=2).stderr
