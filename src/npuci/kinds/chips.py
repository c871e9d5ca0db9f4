"""Says what `init` assumes about a SoC where the repo does not tell. The targets that it writes are the repo's own."""

from __future__ import annotations

from typing import NamedTuple


class KnownSoc(NamedTuple):
    """Holds what npuci knows of a SoC, for the targets that it drafts."""

    target: str
    archs: tuple[str, ...]  # the usual name of its folder, then others
    emulated: bool = False
    renamed: str = ""  # the SoC's later name


CHIPS = {
    "ascend910b": KnownSoc("atlas-a2", ("arch22", "arch32", "dav-2201"), emulated=True),
    "ascend910_93": KnownSoc("atlas-a3", ("arch22", "arch32", "dav-2201"), emulated=True),
    "ascend950": KnownSoc("ascend-950", ("arch35", "dav-3510"), emulated=True),
    "ascend910_95": KnownSoc("ascend-910-95", ("arch35",), renamed="ascend950"),
    "ascend310p": KnownSoc("ascend-310p", ("arch20",)),
}
KNOWN_ARCHS = frozenset(arch for chip in CHIPS.values() for arch in chip.archs)
DEFAULT_SOC = "ascend910b"


def soc_of_folder(arch: str) -> str | None:
    return next((soc for soc, chip in CHIPS.items() if arch in chip.archs), None)
