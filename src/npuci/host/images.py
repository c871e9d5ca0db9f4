"""Builds the toolchain images of docker/."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from docker.errors import DockerException
from rich.text import Text

from npuci.config.load import PIPELINE, load_config
from npuci.errors import UsageError, suggest
from npuci.execute.environments.containers.daemon import Daemon, connect, reporting
from npuci.report.text import printable


@dataclass(frozen=True)
class Recipe:
    """Says how one image is built."""

    folder: str  # of docker/
    tag: str
    base: str


RECIPES = {
    **{
        name: Recipe("cann", f"npuci-cann:{chip}", f"quay.io/ascend/cann:9.1.0-{chip}-ubuntu22.04-py3.12")
        for name, chip in (("a2", "910b"), ("a3", "a3"), ("950", "950"))
    },
    "emulator": Recipe("emulator", "npuci-emulator:latest", "python:3.11-slim-bookworm"),
}


def build_images(
    names: Sequence[str],
    *,
    base: str,
    tag: str,
    arguments: Sequence[str],
    network: str,
    requirements: Sequence[Path] = (),
) -> None:
    """Build the named images, or those that the repo uses. `requirements` are files for pip."""
    for name in names:
        if name not in RECIPES:
            raise UsageError(f"--only: there is no image '{name}'. {suggest(name, RECIPES)}")
    if (base or tag) and len(names) != 1:
        raise UsageError(f"--base and --tag are for one image. Name it with --only: {', '.join(RECIPES)}.")
    values = dict(map(_build_argument, arguments))
    for path in requirements:
        if not path.is_file():
            raise UsageError(f"--requirements: there is no file {path}. Name a requirements file of pip's.")
    recipes = [RECIPES[name] for name in names] or _in_use()
    daemon = connect()
    for recipe in recipes:
        _build(daemon, Recipe(recipe.folder, tag or recipe.tag, base or recipe.base), values, network, requirements)
    if not requirements and Path("requirements.txt").is_file():
        print("Steps have no network. If yours need what requirements.txt lists, add --requirements requirements.txt.")


def _in_use() -> list[Recipe]:
    """Return the recipes that the repo's targets name, since each CANN image takes many GB."""
    images = {target.image or "" for target in load_config().pipeline.targets.values()}
    recipes = [recipe for recipe in RECIPES.values() if {recipe.tag, recipe.tag.removesuffix(":latest")} & images]
    if not recipes:
        known = ", ".join(f"{name} ({recipe.tag})" for name, recipe in RECIPES.items())
        raise UsageError(f"No target in {PIPELINE} has one of npuci's images. Choose with --only from: {known}.")
    return recipes


def _copy_requirements(paths: Sequence[Path], folder: Path) -> None:
    """Files keep their names where they can, so that one may take in another with `-r`."""
    folder.mkdir(exist_ok=True)
    for index, path in enumerate(paths):
        taken = (folder / path.name).exists() or path.name.startswith(".")
        shutil.copy(path, folder / (f"{index}-{path.name}" if taken else path.name))


def _build_argument(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise UsageError(f"--build-arg takes NAME=VALUE, not '{text}'.")
    return name, value


def _build(
    daemon: Daemon, recipe: Recipe, arguments: Mapping[str, str], network: str, requirements: Sequence[Path]
) -> None:
    print(f"Building {recipe.tag} from {recipe.base}", flush=True)
    remedy = "See the output above. --base and --build-arg can name mirrors, and `--network host` may reach them."
    with tempfile.TemporaryDirectory() as context, reporting(f"build {recipe.tag}", remedy):
        shutil.copytree(_dockerfiles() / recipe.folder, context, dirs_exist_ok=True)
        _copy_requirements(requirements, Path(context, "requirements"))
        if recipe.folder == "emulator":
            shutil.copytree(str(files("npuemu")), Path(context, "npuemu"), ignore=shutil.ignore_patterns("__pycache__"))
        events = daemon.api.build(
            context,
            tag=recipe.tag,
            buildargs={"BASE": recipe.base, **arguments},
            network_mode=network or None,
            forcerm=True,
            decode=True,
        )
        for event in events:
            if "error" in event:
                raise DockerException(event["error"])
            text = Text.from_ansi(event.get("stream") or event.get("status", "")).plain
            if text.strip() and not event.get("progress"):
                print(*map(printable, text.splitlines()), sep="\n", flush=True)


def _dockerfiles() -> Path:
    """Return the folder of the Dockerfiles, which a wheel holds inside the package."""
    package = Path(str(files("npuci")))
    return package / "docker" if (package / "docker").is_dir() else package.parents[1] / "docker"
