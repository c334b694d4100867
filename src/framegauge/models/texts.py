"""Reading the benchmarks' own prompts out of their published scripts, without running those scripts."""

import ast
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from framegauge import files
from framegauge.errors import FramegaugeError
from framegauge.models import downloads

BUILTIN = "builtin"
"""Users give this word in place of a file to get framegauge's own wording."""


@dataclass(frozen=True)
class PublishedScript:
    """A Python script at one commit of a GitHub repository, which holds a text of the benchmark's protocol."""

    repository: str
    commit: str
    path: str
    sha256: str
    licence: str

    @property
    def url(self) -> str:
        """The address from which the script is downloaded."""
        return f"https://raw.githubusercontent.com/{self.repository}/{self.commit}/{self.path}"

    @property
    def relative_path(self) -> str:
        """The script's place in the cache, and in a folder of checkpoints."""
        return f"texts/{PurePosixPath(self.path).name}"

    def find(self, checkpoints: Path | None = None) -> Path | None:
        """Return a copy that has the published hash, from the folder of checkpoints or else from the cache."""
        copies = (folder / self.relative_path for folder in (checkpoints, files.cache_folder()) if folder)
        return next((copy for copy in copies if copy.is_file() and files.sha256(copy) == self.sha256), None)

    def download(self) -> Path:
        """Download the script into the cache, and return its path."""
        return downloads.download(self.url, "", self.sha256, files.cache_folder() / self.relative_path)

    def parse(self, option: str, checkpoints: Path | None = None) -> ast.Module:
        """Return the script's syntax tree. `option` names the argument by which a user can choose other wording."""
        try:
            return ast.parse(files.read_bytes(self.find(checkpoints) or self.download()))
        except FramegaugeError as error:
            raise FramegaugeError(
                f"The benchmark's own prompt is needed, and no request was sent. {error}\n"
                "  Run `framegauge weights` where there is a connection, which keeps it for later runs.\n"
                f"  Or save {self.url} as {files.cache_folder() / self.relative_path}\n"
                f'  Or give `{option}="{BUILTIN}"` for our own wording, whose scores are not the benchmark\'s.'
            ) from error


def assigned_to(name: str, script: ast.AST) -> list[ast.expr]:
    """Return every expression that the script assigns to a variable, in the order of its lines."""
    assignments = (node for node in ast.walk(script) if isinstance(node, ast.Assign))
    values = [node.value for node in assignments if [ast.unparse(target) for target in node.targets] == [name]]
    return sorted(values, key=lambda value: value.lineno)


def string_constant(name: str, script: ast.Module) -> str:
    """Return the value of a constant that the script builds from literals, other constants, `+` and `.strip()`."""

    def evaluate(node: ast.expr) -> str:
        match node:
            case ast.Name(id=other_name):
                return string_constant(other_name, script)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return evaluate(left) + evaluate(right)
            case ast.Call(func=ast.Attribute(value=value, attr="strip")):
                return evaluate(value).strip()
        return str(ast.literal_eval(node))

    return evaluate(assigned_to(name, script)[0])
