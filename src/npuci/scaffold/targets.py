"""Chooses the targets and pools that `init` writes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from npuci.config.load import RUNNERS
from npuci.config.pipeline import NPU_ARCHS
from npuci.kinds.base import Op, Sources
from npuci.kinds.chips import CHIPS, DEFAULT_SOC, KnownSoc, soc_of_folder
from npuci.scaffold.proposal import comment, inline

UNKNOWN = "unknown"


class Targets:
    """Chooses targets from the SoCs that ops are written for: a set for each op, empty where it does not tell."""

    def __init__(self, wanted: Sequence[frozenset[str]], ops: Sequence[Op], archs: set[str], sources: Sources) -> None:
        self._ops = ops
        self._sources = sources
        socs, self._other_socs = _choose(wanted)
        self._chips = {soc: self._chip(soc) for soc in socs}
        claimed = {arch for chip in self._chips.values() for arch in chip.archs}
        self.unknown_archs = sorted(arch for arch in archs - claimed if not soc_of_folder(arch))

    def lines(self) -> Iterator[str]:
        """Return the `targets` and `pools` of pipeline.yaml."""
        yield "targets:"
        yield from (self._target(soc, chip) for soc, chip in self._chips.items())
        if self._other_socs:
            yield from comment(f"Ops also support: {', '.join(self._other_socs)}", "  ")
        unknown = [KnownSoc(arch, (arch,)) for arch in self.unknown_archs]
        for chip in unknown:
            yield from comment(f"DRAFT. Set 'soc' to the chip that the {chip.target} folders are for.", "  ")
            yield self._target(UNKNOWN, chip)
        defined = {path.stem for path in (self._sources.tree.root / RUNNERS).glob("*.yaml")}
        if pools := [chip for chip in (*self._chips.values(), *unknown) if chip.target not in defined]:
            yield "pools:"
            for chip in pools:
                yield f"  {inline(chip.target)}: {{device: ascend{', fallback: emulator' if chip.emulated else ''}}}"

    def _chip(self, soc: str) -> KnownSoc:
        usual = CHIPS.get(soc, KnownSoc(soc, ()))
        folders = {folder.rpartition("/")[2] for folder in self._sources.tree.folders}
        pairs = (pair for op in self._ops for pair in sorted(op.soc_folders))
        paired = Counter(arch for other, arch in pairs if other == soc and self._sources.is_arch(arch))
        archs = [arch for arch in usual.archs if arch in folders] or [arch for arch, _ in paired.most_common(1)]
        return usual._replace(archs=tuple(archs) or usual.archs[:1] or (soc,))

    def _target(self, soc: str, chip: KnownSoc) -> str:
        arch, *others = chip.archs
        keys: dict[str, object] = {"arch": arch, "other_archs": others} if others else {"arch": arch}
        keys["soc"] = soc
        if not soc.startswith(tuple(NPU_ARCHS)) and any("arch_variables" in op.values for op in self._ops):
            keys["npu_arch"] = UNKNOWN  # standalone programs are given it
        return f"  {inline(chip.target)}: {inline(keys | {'pool': chip.target})}"


def _choose(wanted: Sequence[frozenset[str]]) -> tuple[list[str], list[str]]:
    """Split the named SoCs into those that get a target and the rest. A rare one gets it only if an op needs it."""
    named = Counter(soc for socs in wanted for soc in sorted(socs))
    chosen = [soc for soc, chip in CHIPS.items() if soc in named and chip.renamed not in named]
    for socs in wanted:
        if socs and socs.isdisjoint(chosen):
            chosen.append(max(sorted(socs), key=named.__getitem__))
    return chosen or [DEFAULT_SOC], sorted(named.keys() - chosen)
