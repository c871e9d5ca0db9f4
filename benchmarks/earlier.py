"""An earlier version of npuci, as a baseline."""

import io
import subprocess
import tarfile
from pathlib import Path

from benchmarks import ROOT

FIRST_RELEASE, LAST_RELEASE = "638bddc", "a40902c"


def source_at(commit: str, folder: Path) -> Path:
    """Unpack a commit's src/ below the folder. On PYTHONPATH, it takes the place of the installed npuci."""
    archive = subprocess.run(["git", "archive", commit, "src"], cwd=ROOT, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder / commit, filter="data")
    return folder / commit / "src"
