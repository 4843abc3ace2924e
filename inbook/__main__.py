"""`python -m inbook script.py args`: run a PyTorch program, unedited, on inbook."""

import argparse
import sys
from pathlib import Path
from types import ModuleType

from inbook import alias_torch


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m inbook", description="Run a script in which torch and torchvision mean inbook."
    )
    parser.add_argument("script", help="the Python file to run; whatever follows is passed to it")
    script = Path(parser.parse_args(sys.argv[1:2]).script).absolute()
    try:
        source = script.read_bytes()
    except OSError as error:
        parser.error(f"can't open the file {str(script)!r}: {error.strerror}")
    alias_torch()

    # As `python script.py` would leave them. runpy would undo this before the script's threads had ended.
    del sys.argv[0]
    if not sys.flags.safe_path:
        sys.path[0] = str(script.resolve().parent)
    program = sys.modules["__main__"] = ModuleType("__main__")
    program.__file__ = str(script)
    try:
        exec(compile(source, script, "exec"), vars(program))
    except Exception as error:
        from_script = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(from_script), from_script)
        sys.exit(1)


if __name__ == "__main__":
    main()
