"""Run the notebooks and store static outputs in them: `python notebooks/refresh.py [NOTEBOOK ...]`."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient

HERE = Path(__file__).parent
_WIDGET = "application/vnd.jupyter.widget-view+json"


def executed(path: Path, folder: Path) -> nbformat.NotebookNode:
    """The notebook after a run in a real kernel, with `folder` as its working folder."""
    notebook = nbformat.read(path, 4)
    options = {"record_timing": False, "store_widget_state": False, "coalesce_streams": True}
    return NotebookClient(notebook, resources={"metadata": {"path": folder}}, **options).execute()


def made_static(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Without progress bars, live widgets and facts about this machine, so that it reads well on GitHub."""
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec, "language_info": {"name": "python"}}
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        # A finished progress bar leaves an empty output.
        cell.outputs = [
            o for o in cell.outputs if o.get("name") == "stdout" or o.get("data", {}).get("text/plain")
        ]
        for output in cell.outputs:
            if _WIDGET in output.get("data", ()):
                output.data = {"text/plain": "(A live widget appears here when you run the notebook.)"}
    return notebook


if __name__ == "__main__":
    for path in list(map(Path, sys.argv[1:])) or sorted(HERE.glob("*.ipynb")):
        with TemporaryDirectory() as scratch:
            shutil.copytree(HERE.parent / "datasets", Path(scratch, "datasets"))
            Path(scratch, "notebooks").mkdir()
            nbformat.write(made_static(executed(path, Path(scratch, "notebooks"))), path)
        print(f"Refreshed {path.name}")
