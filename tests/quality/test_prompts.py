"""Tests of reading a CSV file of prompts, and of matching videos' names with its rows."""

import pytest

from framegauge import FramegaugeError
from framegauge.quality.inputs.matching import Matcher
from framegauge.quality.inputs.names import VideoName
from framegauge.quality.inputs.prompts import read_prompts

TEXTS = {7: 'A cat, "Tom"; asleep.', 12: "Café\nat night"}
ROWS = '7{0}"A cat, ""Tom""; asleep."{0}120\n12{0}"Café\nat night"{0}1440\n'
CLEAN = "id,prompt,duration\n" + ROWS.format(",")


def read(tmp_path, content):
    (path := tmp_path / "p.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_prompts(path)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\nid;prompt;duration\n" + ROWS.format(";"),
        "id\tprompt\tduration\n" + ROWS.format("\t"),
        'My "prompts, v2,,\n,,\n ID , Prompt , DURATION \n\n' + ROWS.format(", ") + ",,\n\n",
        "id,prompt,duration,,\n" + ROWS.format(",").replace("0\n", "0,,\n"),
        CLEAN.replace("\n7,", "\n007,")
        .replace("\n12,", "\n12.0,")
        .replace(",1440", ',"1,440"')
        .replace(",120", ",120.0"),
        CLEAN + CLEAN,
        CLEAN.replace(" ", "\u00a0").replace("1440", "1.44E+03"),
    ],
)
def test_a_csv_file_is_read_however_a_spreadsheet_saved_it(tmp_path, text):
    prompts = read(tmp_path, text)
    assert {id_: prompt.text for id_, prompt in prompts.by_id.items()} == TEXTS
    assert [prompt.target_frames for prompt in prompts.by_id.values()] == [120, 1440]
    assert prompts.warnings == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "07,Another,120\n", "lines 2 and 5 give different prompts for id 7"),
        ("id,prompt\n1,A cat, asleep\n", "line 2: it has 3 cells"),
        ("id,prompt,duration\n1,A cat, asleep\n", "line 2: duration 'asleep'"),
        ('id,prompt\n1,"A cat\n2,A dog\n', "line 2: not valid CSV"),
        ("id,sentence\n1,A cat\n", "no header row"),
        ("id,prompt,prompt\n1,a,b\n", "two columns named prompt"),
        ("id,prompt\n", "no prompts"),
        ("", "no header row"),
        (CLEAN.encode("cp1252"), "line 3: not UTF-8"),
        (CLEAN.encode("utf-16"), "line 1: not UTF-8"),
        ("id,prompt\n1," + "a" * 20_001, "limit"),
    ],
)
def test_an_ambiguous_csv_file_is_refused_with_the_place_of_the_problem(tmp_path, content, message):
    with pytest.raises(FramegaugeError, match=rf"p\.csv.*{message}"):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("7_120_ori81.mp4", "seven"),
        ("007_120_81.MP4", "seven"),
        ("7_120_ori81_seed2.mp4", "seven"),
        ("7.webm", "seven"),
        ("7_seed1.mp4", "seven"),
        ("7_b.mp4", "its own"),
        ("my_cat.mov", "by stem"),
        ("cafe\u0301 1.mp4", "by column"),
        ("7_120_81_42.mp4", "seven"),
        ("7_seed1_120_ori81.mp4", "seven"),
        ("7_b_120_ori81.mp4", "its own"),
        ("70.mp4", None),
        ("8_sunset.mp4", None),
    ],
)
def test_a_video_is_matched_by_its_id_its_stem_or_the_video_column(tmp_path, name, text):
    prompts = read(
        tmp_path,
        "id,prompt,video\n7,seven,\n7_b,its own,\n8,a dog,dog.mp4\nmy_cat,by stem,\n,by column,C:\\clips\\café 1.mp4\n",
    )
    assert getattr(Matcher(prompts).match(name).prompt, "text", None) == text


def test_a_video_name_is_parsed_into_its_id_target_length_and_frame_count():
    assert VideoName.parse("2_240_ori81.mp4") == VideoName.parse("2_240_81.mp4") == VideoName(2, 240, 81)
    assert VideoName.parse("holiday.mp4") == VideoName("holiday")
