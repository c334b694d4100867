"""Tests of the built-in task's prompt, and of reading a custom task from a file."""

import pytest

from framegauge import FramegaugeError
from framegauge.grounding.data.task import EATBENCH, Action, load_task

TOML = '''\
prompt = """
{frames}
{duration} s, {count} frames. {actions}
Answer as {"high_jump": [[0, 1]]}."""
frame_line = "#{k} at {time}"
action_line = "{label}={key} ({description})"

[[actions]]
label = "High Jump"
description = "over the {bar}"
'''


def test_the_built_in_prompt_has_the_protocols_parts_in_order():
    text = EATBENCH.text([0.208, 1.5], 3.375)
    parts = ["Frame 1: 0.21 s\nFrame 2: 1.50 s", "3.4 seconds", *EATBENCH.keys, "<think>", "<answer>", "For example"]
    assert [text.index(part) for part in parts] == sorted(text.index(part) for part in parts)


@pytest.mark.parametrize("saved", [TOML, "\ufeff" + TOML.replace("\n", "\r\n")])
def test_a_task_file_defines_the_actions_and_the_prompt(tmp_path, saved):
    (tmp_path / "t.toml").write_bytes(saved.encode())
    task = load_task(tmp_path / "t.toml")
    assert task.actions == (Action("High Jump", "high_jump", "over the {bar}", "over the {bar}"),)
    assert (
        task.text([1], 2)
        == '#0 at 1.00\n2.0 s, 1 frames. High Jump=high_jump (over the {bar})\nAnswer as {"high_jump": [[0, 1]]}.'
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.json", '{"actions": []}', "must be a list"),
        ("t.json", '{"actions": ["a"], "promt": "x"}', "unknown field 'promt'"),
        ("t.json", '{"actions": ["a"], "prompt": "{length}"}', "{length} is not one of"),
        ("t.json", '{"actions": ["a b", "A_B"]}', "unlike the others"),
        ("t.json", '{"actions": [{"key": "a"}]}', 'action 1: "label" is missing'),
        ("t.json", '{"actions": ["a"],\n}', "line 2"),
        ("t.toml", "actions = [", "not valid TOML"),
    ],
)
def test_a_mistake_in_a_task_file_is_reported_with_the_files_name(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(FramegaugeError) as error:
        load_task(tmp_path / name)
    assert name in str(error.value) and message in str(error.value)
