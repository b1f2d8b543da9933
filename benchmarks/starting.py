"""Starting up, in a new process, beside the peers: `python -m benchmarks.starting`."""

import subprocess
import sys
import tempfile

from benchmarks.peers import peer_python
from benchmarks.text_checks import EVIDENTLY
from benchmarks.timing import best_seconds


def main() -> None:
    commands = {
        "`import evalkit`": [sys.executable, "-c", "import evalkit"],
        "`evalkit --help`": [sys.executable, "-m", "evalkit", "--help"],
        "`from evalkit import evaluate`": [sys.executable, "-c", "from evalkit import evaluate"],
        "`import deepeval`": [peer_python("deepeval", ["deepeval"]), "-c", "import deepeval"],
        "`import evidently`": [peer_python("evidently", EVIDENTLY), "-c", "import evidently"],
    }
    print("| Starting | Seconds |\n|---|--:|")
    # Some peers write files into the current folder on import.
    with tempfile.TemporaryDirectory() as folder:
        for name, command in commands.items():
            seconds = best_seconds(
                lambda words: subprocess.check_output(words, cwd=folder), command, repeats=5
            )
            print(f"| {name} | {seconds:.2f} |")


if __name__ == "__main__":
    main()
