"""A repo with a library for each op. Kernels are text, and a build or a test fails if it reads the word WRONG."""

from pathlib import Path

from support.repo import BUILD

from benchmarks.differential.world import World

OPS = ("add", "mul")


class TextOps(World):
    ops = OPS

    def write_ops(self) -> None:
        self.build_lines = ["bash build.sh --soc={soc} --ops={op}"]
        flags = 'soc=${1#--soc=}; set -- "${2#--ops=}" arch22\n'
        self.write({"build.sh": flags + BUILD.replace("out/lib", "out/libop_")})
        for op in OPS:
            self.repo.add_op(op)
            source = f"def test_kernel():\n    assert 'WRONG' not in open('out/libop_{op}.so').read()\n"
            self.write({f"tests/{op}/test_{op}.py": source})

    def builder(self) -> dict:
        whole_tree, generic, artifacts_only, sharded = (self.chance.random() < share for share in (0.2, 0.25, 0.5, 0.2))
        builder = {
            "kind": "torch-extension",
            "ops": "applications/*/{op}",
            "tests": "tests/{op}",
            "workspace": "tree" if whole_tree else "inputs",
            "build": {"artifacts": ["out/libop_{op}.so"]},
            "test": {"sources": not artifacts_only, "shards": 2 if sharded and self.uses_pytest else 1},
        }
        if generic:
            builder |= {"kind": "generic", "ops": "applications/llm/{op}", "exclude": ["applications/llm/common"]}
        return builder

    def source(self, op: str) -> str:
        return self.repo.kernel(op)

    def lines_for(self, op: str, checkout: Path) -> list[str]:
        return (self.build_lines if any(checkout.glob(f"applications/*/{op}")) else []) + self.test_lines
