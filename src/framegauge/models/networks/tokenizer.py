"""CLIP's byte-level BPE, from the vocabulary file that comes with ViCLIP."""

import gzip
import html
from pathlib import Path

import ftfy
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

CONTEXT = 32
_MERGES = 48_894
_PIECES = r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


class ClipTokenizer:
    def __init__(self, path: Path, context: int = CONTEXT) -> None:
        self._context = context
        lines = gzip.decompress(path.read_bytes()).decode().strip().split("\n")
        merges = [(left, right) for left, right in map(str.split, lines[1 : 1 + _MERGES])]
        alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())  # GPT-2's order is that of the code points
        symbols = [*alphabet, *(symbol + "</w>" for symbol in alphabet), *("".join(pair) for pair in merges)]
        self.start, self.end = len(symbols), len(symbols) + 1
        ids = {symbol: number for number, symbol in enumerate(symbols)}
        self._bpe = Tokenizer(models.BPE(ids, merges, end_of_word_suffix="</w>"))
        self._bpe.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(_PIECES), behavior="removed", invert=True),
                pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        )

    def __call__(self, text: str) -> list[int]:
        clean = " ".join(html.unescape(html.unescape(ftfy.fix_text(text))).split()).lower()
        tokens = [self.start, *self._bpe.encode(clean).ids[: self._context - 2], self.end]
        return tokens + [0] * (self._context - len(tokens))
