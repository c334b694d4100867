"""The names of all scores, and the keys that they have in result files."""

from dataclasses import dataclass

DRIFT = "drifting_"

SUITES = {
    "helios": ("aesthetic", "motion_amplitude", "motion_smoothness", "semantic", "naturalness"),
    "lite": ("prompt_match", "image_quality", "consistency", "motion_magnitude", "flow_smoothness"),
}
NEED_PROMPTS = ("semantic", "prompt_match")


@dataclass(frozen=True)
class Score:
    name: str

    @property
    def base(self) -> str:
        return self.name.removeprefix(DRIFT)

    @property
    def is_drift(self) -> bool:
        return self.name != self.base

    @property
    def title(self) -> str:
        return self.name.replace("_", " ").title()

    @property
    def file_name(self) -> str:
        return f"{self.name}_results.json"

    @property
    def name_in_file(self) -> str:
        return "motion_fb" if self.name == "motion_amplitude" else self.name

    @property
    def video_key(self) -> str:
        if self.is_drift:
            return f"drift_{self.base}_score"
        return "motion_fb" if self.name == "motion_amplitude" else f"{self.name}_score"

    @property
    def average_key(self) -> str:
        return "average_drift_score" if self.is_drift else "average_score"


def with_drifts(names: tuple[str, ...]) -> tuple[str, ...]:
    return names + tuple(DRIFT + name for name in names if name != "motion_amplitude")


SCORES = {name: Score(name) for names in SUITES.values() for name in with_drifts(names)}
