"""What a search is asked to do, and what it reports. Both travel as JSON files."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

VARIABLE = "NPUEMU_EXPLORE"
"""Names the file of a request. Where it is set, an op's test command searches instead of testing."""

Novelty = Literal["regression", "standing", "new", "bits"]
"""The base passes the case; fails it too; cannot run it; or gives other bits, where there is no reference."""


@dataclass(frozen=True)
class Request:
    """What to search for, and where to report."""

    report: str
    seconds: float
    """Of CPU time."""
    seed: str = ""
    changed: dict[str, list[int]] = field(default_factory=dict)
    """The lines to aim at, by file."""
    changed_text: str = ""
    root: str = ""
    base: str = ""
    """A folder that holds the base as `root` holds the change: built, and ready to test. Empty if there is none."""

    @staticmethod
    def given() -> "Request | None":
        file = os.environ.get(VARIABLE)
        return Request(**json.loads(Path(file).read_bytes())) if file else None

    def write(self, file: Path) -> None:
        file.write_text(json.dumps(asdict(self)), encoding="utf-8")

    def on_base(self, path: Path) -> Path:
        """The base's counterpart of a path under `root`."""
        return Path(self.base, path.resolve().relative_to(Path(self.root).resolve()))


@dataclass(frozen=True)
class Example:
    """A case, as a user would add it to the op's tests."""

    name: str
    inputs: str
    """In a few words."""
    file: str
    text: str
    variables: dict[str, str]
    """What must be set for it to fail."""


@dataclass(frozen=True)
class Fault:
    """The cases that fail for one cause, with the smallest of them."""

    novelty: Novelty
    message: str
    cases: int
    example: Example


@dataclass(frozen=True)
class Report:
    """What a search ran and found."""

    cases: int = 0
    seconds: float = 0
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @staticmethod
    def read(file: Path) -> "Report":
        facts = json.loads(file.read_bytes())
        faults = [Fault(**fault | {"example": Example(**fault["example"])}) for fault in facts["faults"]]
        return Report(**facts | {"faults": faults})

    def write(self, file: Path) -> None:
        file.write_text(json.dumps(asdict(self)), encoding="utf-8")
