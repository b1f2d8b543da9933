"""Other tools, each in a virtual environment of its own so that their requirements cannot clash."""

import os
import subprocess
import sys
import venv
from collections.abc import Sequence
from pathlib import Path

from evalkit.cache import cache_folder

TELEMETRY_OFF = {
    "DO_NOT_TRACK": "1",
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "EVIDENTLY_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAGAS_DO_NOT_TRACK": "true",
}

# Fixed on import, because benchmarks go on to point EVALKIT_CACHE_DIR at empty scratch folders.
_HOME = cache_folder() / "peers"


def peer_python(name: str, requirements: Sequence[str]) -> Path:
    """The Python of a peer's environment, installed on first use.

    Telemetry is switched off in this process's environment, which the peer inherits.
    """
    os.environ.update(TELEMETRY_OFF)
    folder = _HOME / name
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    # Written last, so that an interrupted install is started again.
    receipt, wanted = folder / "requirements.txt", "\n".join(requirements)
    if not (python.exists() and receipt.exists() and receipt.read_text() == wanted):
        print(f"Installing {name} in {folder}", file=sys.stderr)
        venv.create(folder, clear=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
        receipt.write_text(wanted)
    return python
