"""Language models."""

from inbook.text.gpt2 import GPT2, load_tokenizer

__all__ = ["GPT2", "load_tokenizer"]
