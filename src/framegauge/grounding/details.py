"""The file beside a predictions file, with its settings and raw replies."""

from pathlib import Path
from typing import Any

from framegauge import files


def details_path(predictions: Path) -> Path:
    """The predictions file has video names for keys, so all else goes beside it."""
    return predictions.with_name(f"{predictions.stem}.details.json")


def read_details(predictions: Path) -> tuple[str | None, dict[str, Any]]:
    """The hash of the predictions as they are now, and what `predict` kept beside them unless they have changed."""
    if not predictions.is_file():
        return None, {}
    sha256 = files.digest(files.read_json(predictions))
    details = files.read_result(path) if (path := details_path(predictions)).is_file() else {}
    return sha256, details if details.get("predictions_sha256") == sha256 else {}
