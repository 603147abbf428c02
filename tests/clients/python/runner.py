"""Usage: runner.py sync|async FILE...  Serves those files' checks; see ../harness.py."""

import importlib
import json
import sys
import traceback
from pathlib import Path

modules = [importlib.import_module(Path(name).stem) for name in sys.argv[2:]]
answers, sys.stdout = sys.stdout, sys.stderr

for line in sys.stdin:
    name, directory = json.loads(line)
    module = next(module for module in modules if hasattr(module, f"check_{name}"))
    try:
        getattr(module, f"check_{name}")(module.connect(), Path(directory))
        failure = None
    except Exception:
        failure = traceback.format_exc()
    print(json.dumps(failure), file=answers, flush=True)
