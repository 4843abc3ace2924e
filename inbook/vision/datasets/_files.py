"""Finds files under the names that people and unzip tools really give them."""

import re
from pathlib import Path


def entries(folder: Path, name: str) -> list[Path]:
    """What `folder` holds under `name`, in any case and punctuation. The exact spelling comes first."""

    def plain(text: str) -> str:
        return re.sub(r"[-_. ]", "", text.lower())

    matches = [entry for entry in folder.glob("*") if plain(entry.name) == plain(name)]
    return sorted(matches, key=lambda entry: (entry.name != name, entry.name))
