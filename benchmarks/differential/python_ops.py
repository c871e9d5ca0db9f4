"""A repo of Python ops, in which `mlp` finds a function of `activation` without importing it by name."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.differential.edits import replace_in, rewrite
from benchmarks.differential.world import Edit, World

_REGISTRY = """
    OPS = {}

    def register(name):
        def add(function):
            OPS[name] = function
            return function
        return add
"""
_SILU = "def silu(x):\n    return x * 1\n"
_ENTRIES = [
    f'@register("silu")\n{_SILU}',
    f'{_SILU}\nOPS["silu"] = silu\n',
    f"{_SILU}\nregister(silu.__name__)(silu)\n",
]
_LOOKUPS = {
    "its name in a registry": 'OPS["silu"](x)',
    "a computed name in a registry": 'OPS["si" + "lu"](x)',
    "a loop over a registry": "sum(function(x) for function in OPS.values())",
    "an attribute of the package": '__import__("kernels").silu(x)',
    "a module with a computed name": '__import__("importlib").import_module("kernels.activ" + "ation").silu(x)',
}
_CHECKS = {"activation": ("silu", "silu(0) == 0"), "mlp": ("mlp", "mlp(1) == 2"), "norm": ("norm", "norm(-2) == -1")}


class PythonOps(World):
    ops = tuple(_CHECKS)
    comment = "# edited"
    as_scripts = False

    def write_ops(self) -> None:
        self.way = self.chance.choice(sorted(_LOOKUPS))
        self.by_use = self.chance.random() < 0.5
        imports = "from .registry import OPS, register\n\n"
        self.write(
            {
                "kernels/__init__.py": "".join(f"from .{op} import {name}\n" for op, (name, _) in _CHECKS.items()),
                "kernels/registry.py": _REGISTRY,
                "kernels/activation.py": imports + self.chance.choice(_ENTRIES),
                "kernels/mlp.py": f"{imports}def mlp(x):\n    return 1 + {_LOOKUPS[self.way]}\n",
                "kernels/norm.py": "def norm(x):\n    return x / abs(x)\n",
            }
        )
        for op, (name, check) in _CHECKS.items():
            self.write({self.test_file(op): f"from kernels import {name}\n\ndef test_it():\n    assert {check}\n"})

    def test_file(self, op: str) -> str:
        return f"tests/test_case{self.ops.index(op)}.py" if self.by_use else f"tests/test_{op}.py"

    def builder(self) -> dict:
        tests = {"tests_by_use": "tests"} if self.by_use else {"tests": "tests/test_{op}*.py"}
        return {"kind": "generic", "ops": "kernels/{op}.py", "exclude": "kernels/registry.py", **tests}

    def source(self, op: str) -> str:
        return f"kernels/{op}.py"

    def tests_in(self, checkout: Path) -> dict[str, str]:
        known = {self.test_file(op): op for op in self.ops}
        files = [f"tests/{path.name}" for path in checkout.glob("tests/test_*.py")]
        return {known.get(file, Path(file).stem): file for file in files}

    def lines_for(self, op: str, checkout: Path) -> list[str]:
        return ["PYTHONPATH=. python {tests}"] if self.as_scripts else self.test_lines


def registries(world: PythonOps) -> Iterator[Edit]:
    activation, norm = world.source("activation"), world.source("norm")
    yield replace_in(world, f"a Python op that another finds by {world.way}", "mlp", activation, "x * 1", "x * 2")
    yield replace_in(world, "a Python op, written another way", "mlp", activation, "x * 1", "1 * x")
    yield replace_in(world, "a Python op", "norm", norm, "abs(x)", "x")
    yield replace_in(world, "the registry itself", "mlp", "kernels/registry.py", "= function", "= lambda x: 0")
    takes_over = 'from .registry import OPS\n\nOPS["silu"] = lambda x: 0\n\ndef norm'
    yield replace_in(world, "a Python op that takes another's entry", "mlp", norm, "def norm", takes_over)
    yield rewrite(world, "a Python op that leaves its registry", "mlp", activation, _SILU)
    yield rewrite(world, "a Python op that cannot be imported", "norm", norm, "def norm(:\n")
    if not world.as_scripts:
        more = "from kernels import norm\n\ndef test_more():\n    assert norm(3) == {}\n"
        yield rewrite(world, "a new test that fails", "test_norm_more", "tests/test_norm_more.py", more.format(3))
        yield rewrite(world, "a new test that passes", "test_norm_more", "tests/test_norm_more.py", more.format(1))


def plain_scripts(world: PythonOps) -> Iterator[Edit]:
    """The tests are scripts with no test function, and npuci's own command runs them."""
    world.as_scripts, world.test_lines = True, []
    world.test_keys["env"] = {"PYTHONPATH": "."}
    for op, (name, check) in _CHECKS.items():
        world.write({world.test_file(op): f"from kernels import {name}\n\nassert {check}\n"})
    workers = {
        "a worker process": "__import__('multiprocessing').Process",
        "a thread": "__import__('threading').Thread",
    }
    scripts = {
        "a script that raises after an assertion held": "raise OSError('no card')",
        "a script that prints a failure and exits 0": "print('fp16: FAILED')",
        "a script that a signal ends": "import os; os.kill(os.getpid(), 15)",
        "a script that exits 0 early": "raise SystemExit(0)",
        "a script that expects an assertion to fail": "try:\n    assert norm(1) == 2\nexcept AssertionError:\n    pass",
    }
    for name, worker in workers.items():
        for verb, value in {"fails": 2, "holds": 1}.items():
            start = f"worker = {worker}(target=check)\nworker.start()\nworker.join()"
            scripts[f"an assertion that {verb} in {name}"] = f"def check():\n    assert norm(1) == {value}\n\n{start}"
    for name in world.chance.sample(sorted(scripts), 5):
        text = f"from kernels import norm\n\nassert norm(2) == 1\n\n{scripts[name]}\n"
        yield rewrite(world, name, "norm", world.test_file("norm"), text)
