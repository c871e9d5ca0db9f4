"""Decides what a step's container may see and do. Only the pool and the lease have a say; the job has none."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from docker.types import LogConfig, Mount

from npuci.config.pool import ContainerSettings, Pool
from npuci.errors import InfrastructureError
from npuci.execute.device import cpu_count
from npuci.execute.environments import third_party
from npuci.execute.environments.base import DEVICE_VARIABLES, DRIVERLESS, Access, CommandRequest, excluding
from npuci.execute.environments.containers import accounts
from npuci.execute.environments.containers.daemon import Daemon, labels
from npuci.execute.environments.host import EMULATOR_VARIABLES, passable

# What one compiler, with the make and the shell above it, is allowed for.
_MEMORY_PER_COMPILER = 2 << 30
_PROCESSES_PER_COMPILER = 64


def pool_variables(pool: Pool) -> dict[str, str]:
    passed = passable((*EMULATOR_VARIABLES, *pool.pass_env))
    return excluding(passed | third_party.variables(pool) | pool.env, DEVICE_VARIABLES)


def pool_mounts(pool: Pool) -> Iterator[Mount]:
    for path in third_party.variables(pool).values():
        yield Mount(path, path, "bind", read_only=True)
    for mount in pool.container.mounts:
        source, _, target = mount.removesuffix(":rw").removesuffix(":ro").partition(":")
        if not Path(source).exists():
            raise InfrastructureError(f"{source} does not exist. Create it, or correct the pool's 'container.mounts'.")
        yield Mount(target or source, source, "bind", read_only=not mount.endswith(":rw"))


def compilers(settings: ContainerSettings, cores: int | None) -> int:
    """Return how many compilers fit a container at once. Build scripts would start one for each of the host's cores."""
    fitting = min(int(settings.memory) // _MEMORY_PER_COMPILER, settings.processes // _PROCESSES_PER_COMPILER)
    return max(1, min(cores or fitting, fitting))


def options(daemon: Daemon, pool: Pool, request: CommandRequest, image_accounts: Mapping[str, str]) -> dict[str, Any]:
    """Return the keyword arguments for `create_container`."""
    settings, root = pool.container, request.workspace.root
    access = request.card.access() if request.card else Access({}, {})
    home = request.workspace.home
    user, group = accounts.user_and_group(daemon)
    completed = accounts.completed_files(image_accounts, (user, group), home)
    variables = {
        "HOME": str(home),
        "USER": accounts.NAME,
        **dict.fromkeys(("CMAKE_BUILD_PARALLEL_LEVEL", "MAX_JOBS"), str(compilers(settings, cpu_count()))),
        **({} if request.lease else DRIVERLESS),
        **request.ports,
        **pool_variables(pool),
        "ASCEND_VISIBLE_DEVICES": "",  # or Ascend's Docker runtime adds the cards that the image asks for
    }
    own_mounts = list(pool_mounts(pool))
    for mount in own_mounts:  # a pool may bring the host's /etc/passwd
        completed.pop(mount["Target"], None)
    host_config = daemon.api.create_host_config(
        init=True,
        cap_drop=["ALL"],
        cap_add=list(settings.capabilities),
        security_opt=["no-new-privileges"],
        network_mode=settings.network,
        mem_limit=int(settings.memory),
        memswap_limit=int(settings.memory),
        pids_limit=settings.processes,
        shm_size=int(settings.shm),
        log_config=LogConfig(type="none"),  # npuci reads the output as it comes, and bounds it
        devices=[f"{source}:{path}:rw" for path, source in access.nodes.items()],
        group_add=sorted({str(source.stat().st_gid) for source in access.nodes.values()}),
        mounts=[
            Mount(str(root), str(root), "bind"),
            *(Mount(path, str(source), "bind", read_only=True) for path, source in completed.items()),
            *(Mount(path, str(source), "bind", read_only=True) for path, source in access.mounts.items()),
            *own_mounts,
        ],
    )
    return {
        "name": f"npuci-{request.workspace.mark.replace('/', '-')}",
        "labels": labels(request.workspace),
        "user": f"{user}:{group}",
        "environment": variables,
        "working_dir": str(request.workspace.work),
        "entrypoint": ["/bin/sh"],
        "healthcheck": {"test": ["NONE"]},
        "stdin_open": True,
        "use_config_proxy": False,  # proxy addresses may hold passwords
        "host_config": host_config,
    }
