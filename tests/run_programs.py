"""Run programs one after another in this process, and print what each printed, as JSON."""

import contextlib
import io
import json
import runpy
import sys
import traceback
from pathlib import Path

import torch

torch.set_num_threads(1)
printed = {}
for program in map(Path, sys.argv[1:]):
    sys.path[0] = str(program.parent)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            runpy.run_path(str(program), run_name="__main__")
        except Exception:
            traceback.print_exc(file=output)
    printed[program.stem] = output.getvalue()
print(json.dumps({"library": torch.__name__, "printed": printed}))
