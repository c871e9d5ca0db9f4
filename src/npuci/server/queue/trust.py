"""What a commit's own pipeline.yaml may not decide: pools, images and check names, and anything for a fork."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from npuci.config.document import MAX_BYTES, Document
from npuci.config.load import PIPELINE, RUNNERS, Config, load_config
from npuci.config.pipeline import Pipeline
from npuci.config.pool import Pool
from npuci.config.publish import Publish
from npuci.errors import NpuciError, UsageError
from npuci.files import write_atomic
from npuci.hub.credentials import Credentials, read_credentials
from npuci.plan.project import Project
from npuci.plan.steps import step_jobs
from npuci.plan.weakening import weakenings
from npuci.repo.git import Git
from npuci.server.home import ServerHome
from npuci.server.queue.records import Run
from npuci.server.repos.mirror import HARDENED
from npuci.server.repos.repo import Repo

_LOOK_BACK = 20  # changes of main's configuration, in search of one that can be read


def governed_config(root: Path, home: ServerHome, repo: Repo, *, fork: bool, pools_from: str = "") -> Config:
    """Read a checkout's configuration, and put the server's word in place of its own. Raises UsageError.

    Where the server has no pools, they are those of the commit `pools_from`, by default of the main branch.
    """
    for path in (root / PIPELINE, root / RUNNERS, *root.glob(f"{RUNNERS}/*.yaml")):
        if path.is_symlink():
            raise UsageError(f"{path.relative_to(root)} is a symbolic link, which the server does not follow. Copy it.")
    main_branch = repo.main_branch
    main = _last_valid_config(repo.mirror.git, pools_from or f"refs/heads/{main_branch}", home.settings.pools)
    pools = home.settings.pools or (main.pools if main else {})
    config = load_config(root, pools or None)
    if not pools:
        raise UsageError(f"There are no pools: {main_branch} has no valid {PIPELINE}, and server.yaml defines none.")
    targets = config.pipeline.targets
    for name, target in targets.items():
        _check_image(f"target '{name}'", target.image or "", target.pool, pools, _images(main) if fork else None)
    steps = config.pipeline.steps
    if fork or all(pool.images and not pool.fallback for pool in pools.values()):  # these keep work off this host
        in_a_pool = {"pool": next(iter(targets.values())).pool}
        steps = {name: s if s.pool or s.targets else s.model_copy(update=in_a_pool) for name, s in steps.items()}
    for job in step_jobs(config.pipeline.model_copy(update={"steps": steps})).values():
        if job.pool:
            _check_image(f"step '{job.name}'", job.image, job.pool, pools, _images(main) if fork else None)
    if fork:
        # A gate runs on this host. It only saves a card's time, so leaving it out changes no verdict to a pass.
        targets = {name: target.model_copy(update={"gate": None}) for name, target in targets.items()}
        pools = {name: _confined(name, pool, home) for name, pool in pools.items()}
    publish = Publish(name=repo.settings.check_name)
    decided = {"targets": targets, "steps": steps, "main_branch": main_branch, "publish": publish}
    return replace(config, pipeline=config.pipeline.model_copy(update=decided), pools=pools)


def pools_of_main(repo: Repo) -> Mapping[str, Pool]:
    main = _last_valid_config(repo.mirror.git, f"refs/heads/{repo.main_branch}", {})
    return main.pools if main else {}


def changes(git: Git, since: str, commit: str, path: str) -> bool:
    return bool(git.run("diff-tree", "--name-only", since, commit, "--", path))


def pool_edits(git: Git, run: Run) -> list[str]:
    """A phrase for each pool that a pull request edits, and that the server would not test it with.

    A fork's files are only compared here, and not parsed.
    """
    before, after = (_config_files(git, commit) for commit in (run.since, run.tested))
    edited = {Path(path).stem for path in {*before, *after} - {PIPELINE} if before.get(path) != after.get(path)}
    if before.get(PIPELINE) != after.get(PIPELINE) and not run.fork:
        with suppress(NpuciError):  # a broken file gets an error of its own, and may be mended
            old, new = (_inline_pools(files[PIPELINE]) if PIPELINE in files else {} for files in (before, after))
            edited |= {name for name in {*old, *new} if old.get(name) != new.get(name)}
    return [f"edits the pool {name}" for name in sorted(edited)]


def _inline_pools(pipeline: bytes) -> Mapping[str, Pool]:
    with tempfile.TemporaryDirectory() as folder:
        write_atomic(Path(folder, PIPELINE), pipeline)
        return Document.read(Path(folder, PIPELINE), PIPELINE).validate(Pipeline).pools


def weakened_by(config: Config, repo: Repo, since: str) -> list[str]:
    """A phrase for each way in which a checkout's configuration asks less of it than that of `since` does."""
    base = _last_valid_config(repo.mirror.git, since, config.pools)
    return weakenings(base, Project(config)) if base else []


def use_base_pipeline(root: Path, run: Run) -> None:
    """Give a fork's checkout the base's pipeline.yaml. It then differs from the commit, so its checks are partial."""
    git = Git(root, HARDENED)
    if not git.run("ls-tree", run.since, "--", PIPELINE):
        raise UsageError(f"{run.approval_needed}. Its base has none to run with.")
    git.run("checkout", "--quiet", run.since, "--", PIPELINE)


def hub_for_forks(home: ServerHome, hub: Credentials | None) -> Credentials | None:
    """The credentials with which forks' runs use the server's hub: a guest's, who cannot write cached results."""
    if hub is None or (hub.role == "guest" and not home.settings.fork_hub):
        return hub
    remedy = "Write one with `npuci hub.enroll --guest`, and name it under 'fork_hub' in server.yaml."
    if not home.settings.fork_hub:
        raise UsageError(f"A fork's run needs a guest's credentials file for the hub. {remedy}")
    guest = read_credentials(home.folder / home.settings.fork_hub, name="fork_hub")
    if guest.role != "guest":
        raise UsageError(f"'fork_hub' names a member's credentials file, and not a guest's. {remedy}")
    return guest


def _check_image(
    asker: str, image: str, pool_name: str, pools: Mapping[str, Pool], images_of_main: Sequence[str] | None
) -> None:
    """Refuse an image that the pool does not allow. A fork may use only `images_of_main` where the pool lists none."""
    if images_of_main is not None and not image:
        raise UsageError(f"A fork's code runs only in containers, and the {asker} has no 'image'. Give it one.")
    pool = pools[pool_name]
    allowed = pool.allows(image) if pool.images else images_of_main is None or image in images_of_main
    if not allowed:
        wish = f"for the image '{image}'" if image else "to run without an image"
        raise UsageError(
            f"The {asker} asks {wish}, which the pool '{pool_name}' does not list in 'images'. "
            "Give it an 'image' that the pool allows, or change the pool."
        )


def _images(config: Config | None) -> list[str]:
    if not config:
        return []
    of_steps = [job.image for job in step_jobs(config.pipeline).values()]
    return [*(target.image or "" for target in config.pipeline.targets.values()), *of_steps]


def _confined(name: str, pool: Pool, home: ServerHome) -> Pool:
    """The pool with no way out of a container: no fallback, network, host variable or mount that can be written.

    With a hub its runners build too, so that no step runs on the server's host.
    """
    if pool.kubernetes and not pool.kubernetes.forks:
        raise UsageError(
            f"A fork's code would get the network and the volumes of the pods of pool '{name}'. "
            "Confine those, then set its 'kubernetes.forks: true'."
        )
    mounts = [mount.removesuffix(":rw") for mount in pool.container.mounts]
    for source in (Path(mount.partition(":")[0]).resolve() for mount in mounts):
        if home.folder.is_relative_to(source):
            raise UsageError(f"A pool mounts {source}, which holds the server's folder, so no fork may run. Narrow it.")
    container = pool.container.model_copy(update={"network": "none", "mounts": tuple(mounts)})
    confined = {"fallback": None, "pass_env": (), "container": container, "build_pool": pool.build_pool or name}
    return pool.model_copy(update=confined)


def _last_valid_config(git: Git, tip: str, pools: Mapping[str, Pool]) -> Config | None:
    """The latest valid configuration up to `tip`, so that a broken one can be mended by a pull request."""
    latest = ("rev-list", "--first-parent", f"--max-count={_LOOK_BACK}", tip)
    for commit in (tip, *git.ask(*latest, "--", PIPELINE, RUNNERS).split()):
        with suppress(NpuciError), tempfile.TemporaryDirectory() as folder:
            for path, content in _config_files(git, git.commit_of(commit)).items():
                write_atomic(Path(folder, path), content)
            return load_config(Path(folder), pools or None)
    return None


@lru_cache(maxsize=64)
def _config_files(git: Git, commit: str) -> dict[str, bytes]:
    listed = [record.split("\t", 1) for record in git.records("ls-tree", "-z", commit, "--", PIPELINE, f"{RUNNERS}/")]
    blobs = {path: entry.split()[2] for entry, path in listed if entry.startswith("100") and path.endswith(".yaml")}
    contents = git.read_blobs(list(blobs.values()), MAX_BYTES + 1)  # so that a longer one is still refused
    return {path: content or b"" for path, content in zip(blobs, contents, strict=True)}
