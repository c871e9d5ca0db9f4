"""Pieces for habits. A habit adds sound files to a repo, and gives edits that break them or leave them sound."""

from functools import partial

from benchmarks.differential.world import Edit, World


def harmless_edit(world: World, op: str = "") -> Edit:
    op = op or world.some_op()
    return Edit("a comment in a kernel", op, partial(world.repo.append, world.source(op), world.comment))


def rewrite(world: World, name: str, op: str, path: str, text: str = "WRONG\n") -> Edit:
    return Edit(name, op, partial(world.write, {path: text}))


def replace_in(world: World, name: str, op: str, path: str, old: str, new: str) -> Edit:
    def apply() -> None:
        text = (world.repo.root / path).read_text()
        assert old in text, f"{path} lacks {old}"
        (world.repo.root / path).write_text(text.replace(old, new))

    return Edit(name, op, apply)


def some_folder(world: World, op: str, name: str) -> str:
    """Where a repo might keep files that one op uses. Another op's folder is past the promise, unless it is named."""
    places = ["", "tests/", f"tests/{op}/", "applications/llm/common/", "数据/", "scripts/"]
    return world.chance.choice(places) + name
