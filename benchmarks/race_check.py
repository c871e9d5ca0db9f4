"""The CPU time of a kernel on the emulator with the race check, beside its time with NPUEMU_RACES=off."""

import os
import statistics
import subprocess
from pathlib import Path

from benchmarks.measure import misses, scratch
from npuemu import toolchain

STYLES = ("counts", "repeats", "scalars", "registers")
TILES = (4096, 256)
ROUNDS = 31


def main(argv: list[str]) -> bool:
    with scratch() as folder:
        environment = toolchain.prepare(folder, torch=False).environment(os.environ)
        program, source = folder / "tiles", Path(__file__).with_suffix(".asc")
        subprocess.run(["bisheng", source, "--npu-arch=dav-3510", "-o", program], env=environment, check=True)

        def seconds(style: int, tile: int, races: str) -> float:
            command = [str(program), str(style), str(tile)]
            return float(subprocess.check_output(command, env=environment | {"NPUEMU_RACES": races}))

        missed = False
        for style, name in enumerate(STYLES):
            for tile in TILES:
                pairs = [(seconds(style, tile, "on"), seconds(style, tile, "off")) for _ in range(ROUNDS)]
                # A host's speed drifts, so each run is set beside its neighbour.
                ratio = statistics.median(checked / unchecked for checked, unchecked in pairs)
                unchecked = statistics.median(unchecked for _, unchecked in pairs)
                what = f"{name}, tiles of {tile} floats, {unchecked * 1000:.0f} ms unchecked"
                missed |= misses(what, ratio, at_most=1.5)
    return missed
