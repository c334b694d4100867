"""The code examples of docs/extending.md, read from that page so that the tests run what readers copy."""

import re
from pathlib import Path

_PAGE = (Path(__file__).parents[2] / "docs/extending.md").read_text(encoding="utf-8")
CONTRAST, PSNR, CHANGE, SUITE, SUITE_WITH_OPTIONS = re.findall(r"```python\n(.*?)```", _PAGE, re.DOTALL)
