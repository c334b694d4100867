"""EatBench's original prompt and SAFR texts, which are read from its published scripts."""

import ast
from collections.abc import Iterable
from dataclasses import replace

from framegauge.grounding.data.task import EATBENCH, Task
from framegauge.models import texts


def _script(path: str, sha256: str) -> texts.PublishedScript:
    return texts.PublishedScript(
        repository="anonymous-eatbench/EatBench-2.7K",
        commit="5fdec21cad6911d7baca549a9c026d1f397946ec",
        path=path,
        sha256=sha256,
        licence="CC BY 4.0 (EatBench-2.7K)",
    )


SCRIPTS = (
    _script("codes/run_OneThinker.py", "4387925501180e93db02c144fc054bb486ea0216a22a0d8a74a19f3f3c46e7ea"),
    _script("codes/run_SAFR.py", "2d63d5057d0f7551898cc44c10c0fa7a6829c3d38cd901719df8ba48ec861932"),
)


ANNOTATIONS = _script(
    "eatbench_annotation_full.json", "30cb313284a5b2969b1627980190547c287de9d3e3736b6e57b4db3ff58b51cc"
)


def eatbench_task() -> Task:
    """Return EatBench's task in the exact wording of its published run. The scripts are downloaded on first use."""
    inference, selection = (script.parse("task") for script in SCRIPTS)
    safr_texts = ast.literal_eval(texts.assigned_to("ACTION_TEXTS", selection)[0])
    [header] = ast.literal_eval(texts.assigned_to("lines", inference)[0])
    question = _filled(
        texts.assigned_to("question_text", inference)[0],
        [f"{header}\n{{frames}}", "{duration}", texts.string_constant("FINE_DEFS", inference)],
    )
    calls = (node for node in ast.walk(inference) if isinstance(node, ast.Call))
    frame_line = next(call.args[0] for call in calls if ast.unparse(call.func) == "lines.append")
    return Task(
        actions=tuple(
            replace(action, safr_text=text) for action, text in zip(EATBENCH.actions, safr_texts, strict=True)
        ),
        prompt=texts.string_constant("QUESTION_TEMPLATE", inference).format(Question=question),
        frame_line=_filled(frame_line, ["{k}", "{time}"]),
    )


def _filled(f_string: ast.expr, values: Iterable[str]) -> str:
    """Return an f-string's text, with the values in place of its fields."""
    assert isinstance(f_string, ast.JoinedStr)
    remaining = iter(values)
    return "".join(str(part.value) if isinstance(part, ast.Constant) else next(remaining) for part in f_string.values)
