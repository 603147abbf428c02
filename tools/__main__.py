import sys
from pathlib import Path

# Python put tools/ itself on the path, where `test` and the like would hide standard modules.
sys.path[0] = str(Path(__file__).resolve().parent.parent)

from tools.verbs import main  # noqa: E402

sys.exit(main(sys.argv[1:]))
