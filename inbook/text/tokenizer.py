"""Text to tokens and back, by a published model's own rules."""

from collections.abc import Sequence
from typing import Self

import tokenizers

from inbook import Tensor
from inbook._hub import Source, model_file


class Tokenizer:
    """The rules in the text of a `tokenizer.json`."""

    def __init__(self, rules: str) -> None:
        self._compiled = tokenizers.Tokenizer.from_str(rules).compile()

    @classmethod
    def from_pretrained(cls, source: Source = "distilbert/distilgpt2") -> Self:
        """Load a published tokenizer, from a folder or by its name on Hugging Face."""
        return cls(model_file(source, "tokenizer.json").read_text("utf-8"))

    def encode(self, text: str) -> list[int]:
        """Return the tokens of a text."""
        return self._compiled.encode(text).ids

    def decode(self, tokens: Sequence[int] | Tensor) -> str:
        """Return the text of one sequence of tokens."""
        if isinstance(tokens, Tensor) and tokens.ndim != 1:
            raise ValueError(f"expected one sequence of tokens, got shape {tuple(tokens.shape)}; pick a row")
        ids = tokens.tolist() if isinstance(tokens, Tensor) else tokens
        return self._compiled.decode(ids, skip_special_tokens=False)
