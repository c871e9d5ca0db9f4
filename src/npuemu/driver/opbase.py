"""Finds the headers of opbase. CANN installs them, and on the emulator the user supplies a checkout."""

import os
from pathlib import Path


def third_party_folder() -> Path:
    """Where the repos' own builds look too, unless NPUCI_THIRD_PARTY says otherwise."""
    return Path(os.environ.get("NPUCI_THIRD_PARTY") or "third_party").absolute()


def opbase_folders(third_party: Path) -> list[Path]:
    parts = ("include", "include/op_common", "include/op_common/op_host", "pkg_inc", "pkg_inc/op_common")
    return [third_party / "opbase" / part for part in parts]


def include_flags() -> list[str]:
    """They go after a command's own, so that they find only what nothing else has."""
    return [f"-I{folder}" for folder in opbase_folders(third_party_folder()) if folder.is_dir()]
