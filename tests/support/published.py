"""Stand-ins for the benchmarks' published scripts, with the same structure but with prompts that we wrote."""

RUBRIC = "Rate these ##NUM_FRAMES## stand-in frames from 1 to 5."

SCRIPTS = {
    "4_get_naturalness.py": f'''
raise SystemExit("This script must never run.")

PROMPT_VIDEO_DETECTION = """
{RUBRIC}
""".strip()
''',
    "run_OneThinker.py": r"""
raise SystemExit("This script must never run.")

FINE_DEFS = ("Find the three actions: " "contacting_food, food_approaching_mouth and food_in_mouth.")
FORMAT_INSTRUCTION = "Like this:\n<answer>{{\"food_in_mouth\": [[1.0, 2.0]]}}</answer>"
QUESTION_TEMPLATE = "{Question}\n" "Think first.\n" + FORMAT_INSTRUCTION


def timeline_of(frames):
    lines = ["Stand-in frames:"]
    for frame in frames:
        lines.append(f"no. {int(frame['k'])} at {float(frame['t']):.2f}")
    return "\n".join(lines)


def main(timeline, duration):
    if timeline:
        question_text = f"{timeline}\nLength {duration:.1f}. {FINE_DEFS}"
    else:
        question_text = f"Length {duration:.1f}. {FINE_DEFS}"
""",
    "run_SAFR.py": """
raise SystemExit("This script must never run.")

ACTION_TEXTS = ["a stand-in hand", "a stand-in fork", "a stand-in mouth"]
""",
}
