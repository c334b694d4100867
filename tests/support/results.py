"""Result folders and annotations in the references' formats."""

import json
import re

from framegauge.quality.storage.layout import score_file
from framegauge.quality.storage.schema import average_key, video_key
from framegauge.quality.suites.helios import HELIOS

from support.commands import save

GOOD = {
    "aesthetic": 0.62,
    "motion_amplitude": 0.32,
    "motion_smoothness": 0.985,
    "semantic": 0.275,
    "naturalness": 0.52,
    "drifting_aesthetic": 0.025,
    "drifting_motion_smoothness": 0.005,
    "drifting_semantic": 0.015,
    "drifting_naturalness": 0.11,
}


def reference_folder(folder, values=None, count=4, prompts=None):
    """`values` has, for some metrics, a number or one number for each video."""
    for name, value in (GOOD | (values or {})).items():
        if value is None:
            continue
        score, each = HELIOS.scores[name], [float(v) for v in value] if hasattr(value, "__len__") else [value] * count
        entries = [
            {"id": n, "video_name": f"{n}_{120 * (1 + n % 2)}_ori81.mp4", video_key(score): v}
            | ({"prompt": prompts[n] if prompts else f"Prompt {n}"} if "semantic" in name else {})
            for n, v in enumerate(each, 1)
        ]
        average = {average_key(score): sum(each) / len(each), "num_videos": len(each)}
        save(
            folder / score_file(name), {"metric": score.reference_key or name, **average, "per_video_results": entries}
        )
    return folder


def page_data(path):
    """What a report's scripts are given."""
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text(encoding="utf-8"), re.DOTALL)[1])


def clip(name, *actions, duration=10.0, category="Cake"):
    entries = [
        {"Label": label, "Start": start, "End": end, "Video_Duration": duration} for label, start, end in actions
    ]
    return {"Video Name": name, "Category": category, "Actions": entries}
