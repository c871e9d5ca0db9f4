"""A host with cards, made of files: device nodes, the driver's files, and an npu-smi that prints what a test sets.

The tables are synthetic. They have the layouts that the real tool has on each chip.
"""

import os
import stat
from pathlib import Path

DRIVER = "25.9.0"
NODE_GROUP = 4321
_NAMES = {"a2": "910B3", "a3": "Ascend910", "950": "Ascend950PR"}
_RULE = "+" + "=" * 70 + "+"


class FakeHost:
    def __init__(self, folder, cards=2, chip="a2"):
        """`cards` is a count, or a list of NPU IDs. As root the nodes are real ones: null devices, and /dev/zero's."""
        self.root = Path(folder)
        self.ids = list(range(cards)) if isinstance(cards, int) else list(cards)
        self.chip = chip
        self.name = _NAMES[chip]
        self.dies = 2 if chip == "a3" else 1
        self.health = {}
        self.processes = {}
        self.memory = {}
        self.smi = self.root / "usr/local/bin/npu-smi"
        self.state = self.root / "state"
        self.env = {
            "NPUCI_DRIVER_ROOT": str(self.root),
            "NPUCI_STATE": str(self.state),
            "DOCKER_HOST": f"unix://{self.root}/no-docker.sock",
            "PATH": f"{self.smi.parent}:{os.environ['PATH']}",
        }
        for path in ("dev", "usr/local/bin", "usr/local/dcmi", "usr/local/Ascend/driver/lib64", "etc"):
            (self.root / path).mkdir(parents=True)
        (self.root / "usr/local/Ascend/driver/version.info").write_text(f"Version={DRIVER}\n")
        if chip == "950":
            (self.root / "usr/local/Ascend/driver/topo").mkdir()
            (self.root / "etc/hccl_rootinfo.json").write_text("{}")
        shared = ["ummu/ummu0", "uburma/udma0"] if chip == "950" else ["devmm_svm"]
        for name in ("davinci_manager", "hisi_hdc", *shared):
            self._node(name, minor=3)
        for card in self.ids:
            for die in range(self.dies):
                self._node(f"davinci{card * self.dies + die}", minor=5)
        self.update()

    def update(self):
        """Show the present `health` (card -> word), `processes` (card -> pid) and `memory` (card -> MB)."""
        self.prints(self.table(), self.map())

    def prints(self, text, ids=""):
        self._write(self.root / "info.txt", text)
        self._write(self.root / "map.txt", ids)
        self.runs(f'case "$*" in info) cat "{self.root}/info.txt";; "info -m") cat "{self.root}/map.txt";; esac')

    def runs(self, script):
        self._write(self.smi, f"#!/bin/sh\n{script}\n")

    def table(self):
        split = self.chip == "950"
        lines = [f"| npu-smi {DRIVER}    Version: {DRIVER} |"]
        lines.append(f"| {'NPU ID | Name' if split else 'NPU   Name'} | Health | Power(W)  Temp(C)  Hugepages-Usage |")
        second = {"a2": "Chip", "a3": "Chip  Phy-ID", "950": "     |"}[self.chip]
        lines += [f"| {second} | Bus-Id | AICore(%)  Memory-Usage(MB)  HBM-Usage(MB) |", _RULE]
        for card in self.ids:
            for die in range(self.dies):
                name = f"{card} {'|' if split else ' '} {self.name}"
                chip = {"a2": "0", "a3": f"{die}   {card * 2 + die}", "950": "  |"}[self.chip]
                lines.append(f"| {name} | {self.health.get(card, 'OK')} | 90.5  40  0 / 0 |")
                lines += [f"| {chip} | 0000:01:00.0 | 0  0 / 0  {self.memory.get(card, 3300)} / 65536 |", _RULE]
        lines += ["| NPU  Chip | Process id | Process name | Process memory(MB) |", _RULE]
        for card in self.ids:
            where = f"{card}" if split else f"{card}   {self.dies - 1}"
            pid = self.processes.get(card)
            lines += [f"| {where} | {pid} | python | 99 |" if pid else f"| No running processes found in NPU {card} |"]
            lines.append(_RULE)
        return "\n".join(lines) + "\n"

    def map(self):
        """What `info -m` prints. Only A3 has both sorts of id, and all but the 950 also list their controller."""
        ids = {"a2": ["Chip Logic ID"], "a3": ["Chip Logic ID", "Chip Phy-ID"], "950": ["Chip Phy-ID"]}[self.chip]
        slot = self.chip == "950"
        rows = [["NPU ID", *["Slot ID"] * slot, "Chip ID", *ids, "Chip Name"]]
        for rank, card in enumerate(self.ids):
            for die in range(self.dies):
                numbers = [(card if "Phy" in column else rank) * self.dies + die for column in ids]
                name = self.name if self.name.startswith("Ascend") else f"Ascend {self.name}"
                rows.append([card, *[card + 1] * slot, die, *numbers, name])
            if not slot:
                rows.append([card, self.dies, *"-" * len(ids), "Mcu"])
        return "".join("\t" + "".join(f"{cell:<31}" for cell in row) + "\n" for row in rows)

    def _node(self, name, minor):
        path = self.root / "dev" / name
        path.parent.mkdir(exist_ok=True)
        if os.geteuid():
            path.touch()
        else:
            os.mknod(path, stat.S_IFCHR, os.makedev(1, minor))
            os.chown(path, NODE_GROUP, NODE_GROUP)
            path.chmod(0o660)

    @staticmethod
    def _write(path, text):
        draft = path.with_suffix(".new")
        draft.write_text(text)
        draft.chmod(0o755)
        draft.replace(path)
