"""Count the hits and false alarms of the flags on real generators' clips.

    python benchmarks/validity.py CLIP_DIR [--list FILE.csv] [--split tuning|held-out]

The list gives each clip's repository, commit and path, its SHA-256 and a verdict. Download the clips into one folder,
under any names, since they are recognised by their hashes. Clips whose verdict is "unsure" are left out.
"""

import argparse
import csv
import hashlib
import sys
from pathlib import Path

from framegauge import checks

FLAGS_OF_KIND = {
    "colour": {"colour_shift"},
    "exposure": {"exposure"},
    "collapse": {"collapse"},
    "freeze": {"frozen", "stalled"},
    "seams": {"seams"},
    "flash": {"flash"},
    "loop": {"looping"},
}


def judged_clips(list_file, folder, split):
    """Return the list's rows that have a verdict, by the path of their clip in the folder."""
    paths = {hashlib.sha256(path.read_bytes()).hexdigest(): path for path in folder.rglob("*") if path.is_file()}
    with list_file.open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["verdict"] != "unsure" and split in (None, row.get("split"))]
    if missing := [row["clip"] for row in rows if row["sha256"] not in paths]:
        print(f"{len(missing)} of the {len(rows)} clips are not in {folder}, such as {missing[0]}.", file=sys.stderr)
    return {str(paths[row["sha256"]]): row for row in rows if row["sha256"] in paths}


def print_table(title, clips):
    """Print the hits and false alarms of each kind, given each clip's row in the list and its kinds of flag."""
    failing = [(row["kinds"].split(), flags) for row, flags in clips if row["verdict"] == "fail"]
    clean = [flags for row, flags in clips if row["verdict"] == "clean"]
    every_flag = set().union(*FLAGS_OF_KIND.values())
    print(f"\n| {title} | Failing clips that are flagged | Clean clips that are flagged |\n|---|---:|---:|")
    for kind, wanted in FLAGS_OF_KIND.items():
        hits = [bool(flags & wanted) for kinds, flags in failing if kind in kinds]
        print(f"| {kind} | {_share(hits)} | {_share([bool(flags & wanted) for flags in clean])} |")
    hits = [any(flags & FLAGS_OF_KIND[kind] for kind in kinds) for kinds, flags in failing]
    print(f"| A right kind; any of these | {_share(hits)} | {_share([bool(flags & every_flag) for flags in clean])} |")
    with_any = [bool(flags & every_flag) for _, flags in failing]
    print(f"| Any of these, whether or not the verdict names it | {_share(with_any)} | |")
    print(f"| repeated, which the verdicts do not judge | | {_share(['repeated' in flags for flags in clean])} |")


def _share(outcomes):
    return f"{sum(outcomes)} of {len(outcomes)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--list", type=Path, default=Path(__file__).with_name("real-failures.csv"))
    parser.add_argument("--split", choices=("tuning", "held-out"))
    args = parser.parse_args()
    if not (rows := judged_clips(args.list, args.clips, args.split)):
        sys.exit("There is no clip to check.")
    by_split = {}
    for video in checks.check(list(rows), suite="lite", progress=True).videos:
        row = rows[video.path]
        by_split.setdefault(row.get("split", "all"), []).append((row, {flag.kind for flag in video.flags}))
    for split, clips in sorted(by_split.items()):
        print_table(split, clips)
