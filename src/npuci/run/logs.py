"""Names the files of a job's logs and artifacts."""

from __future__ import annotations

import re
from pathlib import Path
from urllib.parse import quote

from npuci.results.model import JobId


def log_file(run_folder: Path, job: JobId, name: str) -> Path:
    """Return the path of one of a job's logs."""
    return run_folder / file_name(job.op) / job.target / f"{file_name(name)}.log"


def file_name(name: str) -> str:
    """The name with a leading dot, and all that is not safe in a path, percent-encoded."""
    return re.sub(r"^\.|[^\w.+-]", lambda match: quote(match[0], safe="").replace(".", "%2E"), name)
