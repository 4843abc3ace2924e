"""Language models."""

from inbook.text.gpt2 import GPT2
from inbook.text.tokenizer import Tokenizer

__all__ = ["GPT2", "Tokenizer"]
