"""Steps run in the test's own process, which is much quicker than a whole `npuci ci`."""

import platform
from dataclasses import dataclass

from npuci.config.pool import Pool
from npuci.execute import specs
from npuci.execute.cache.session import session
from npuci.execute.cache.store import Store
from npuci.execute.local_pool import LocalPool
from npuci.execute.step import run_step

PASS = """echo "<testsuite><testcase classname='op' name='test_kernel'/></testsuite>" > {junit}"""


@dataclass
class Steps:
    pool: LocalPool
    image: str
    soc: str

    @classmethod
    def on(cls, folder, *, image="", soc="ascend910b", device="ascend", **settings):
        return cls(LocalPool("lab", Pool(device=device, **settings), Store(folder / "cache")), image, soc)

    def test(self, command, *, control=None, **changes):
        """The tests pass unless `command` exits."""
        fields = self._fields(f"{command}\n{PASS}") | {"max_skipped": 0.5, "require": (), "forbid": ()}
        return self._run(specs.TestSpec(**fields | changes), control)

    def build(self, command, **changes):
        fields = self._fields(command) | {"outputs": (), "cpu": platform.machine()}
        return self._run(specs.CommandSpec(**fields | changes), None)

    def log(self, result, name="test"):
        return self.pool.store.get(dict(result.logs)[name]).decode()

    def _run(self, spec, control):
        with session(self.pool.store, 1 << 30) as folder:
            return run_step(spec, self.pool, folder, control or specs.Control())

    def _fields(self, command):
        return {
            "op": "add",
            "arch": "arch22",
            "soc": self.soc,
            "npu_arch": "dav-2201",
            "kind": "torch-extension",
            "device": self.pool.pool.device,
            "image": self.image,
            "files": self.pool.store.put_manifest({}),
            "command": command,
            "values": {},
            "env": {},
            "timeout": 120,
            "reuse": False,
        }
