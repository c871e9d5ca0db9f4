"""Makes the checks in order. What no target needs on this host is not asked for."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable

from npuci.config.load import Config, cache_folder, load_config
from npuci.config.pipeline import Target
from npuci.config.pool import CardSettings, Pool
from npuci.doctor.cards import check_cards, check_pool, probe_cards
from npuci.doctor.checkup import Checkup
from npuci.doctor.docker import check_images
from npuci.execute.cache.store import Store
from npuci.execute.environments import third_party
from npuci.execute.environments.emulator import EmulatedHost
from npuci.execute.environments.host import Host
from npuci.execute.local_pool import LocalPool
from npuci.execute.specs import Control
from npuci.extras import require_extra
from npuci.files import ignore_in_git
from npuci.host.cards import host_settings
from npuci.hub.credentials import Credentials
from npuci.kinds import prerequisites_of
from npuci.kinds.base import Prerequisite
from npuci.plan.project import Project
from npuci.plan.select import Selection, make_plan
from npuci.plan.steps import step_jobs
from npuci.report.text import plural

_LOW_DISK = 2 << 30


def doctor(read_hub: Callable[[], Credentials | None] | None, *, probe: bool) -> Checkup:
    """Check this host. `read_hub` gives the credentials of its hub, if it has one."""
    checkup, store = Checkup(), Store(cache_folder())
    config = _check_config(checkup)
    _check_cache(checkup, store)
    has_cards = check_cards(checkup, host_settings() if config else CardSettings())
    sites = _sites(checkup, config, store, has_cards, bool(read_hub)) if config else {}
    targets = config.pipeline.targets if config else {}
    usable = check_images(checkup, [(targets[name], site) for name, site in sites.items()], store)
    for name, site in sites.items():
        image = targets[name].image
        if site.pool.device == "ascend" and not image:
            _check_cann(checkup, site)
        if probe and checkup.cards and site.pool.device == "ascend" and (not image or image in usable):
            probe_cards(checkup, targets[name], site)
    if config:
        _check_emulator(checkup, config, sites)
        _check_third_party(checkup, config)
        check_clusters(checkup, config, store)
    checkup.try_hub(read_hub)
    return checkup


def check_clusters(checkup: Checkup, config: Config, store: Store) -> None:
    """Check the cluster of each pool that has one, and that a target or one of the repo's steps uses."""
    users = [(target.pool, target.image or "") for target in config.pipeline.targets.values()]
    users += [(job.pool, job.image) for job in step_jobs(config.pipeline).values() if job.pool]
    for name in sorted({pool for pool, _ in users}):
        if config.pools[name].kubernetes:
            with checkup.checking(f"cluster {name}"):
                require_extra("kubernetes")
                from npuci.doctor.cluster import check_cluster

                check_cluster(checkup, name, {image for pool, image in users if pool == name}, config, store)


def _check_config(checkup: Checkup) -> Config | None:
    config = None
    with checkup.checking("config"):
        config = load_config()
        plan = make_plan(Project(config), Selection())
        counts = plural(len(config.pipeline.targets), "target"), plural(len(plan.jobs), "job")
        checkup.add("config", "ok", f"{config.root}: {', '.join(counts)}")
    return config


def _check_cache(checkup: Checkup, store: Store) -> None:
    with checkup.checking("cache"):
        ignore_in_git(store.folder)
        free = shutil.disk_usage(store.folder).free
        summary = f"{store.folder}: {free / 1e9:.1f} GB free"
        if not os.access(store.folder, os.W_OK):
            checkup.add("cache", "problem", f"{store.folder} is not writable. Move the cache with NPUCI_CACHE.")
        elif free < _LOW_DISK:
            checkup.add("cache", "warning", f"{summary}. Free some space, or move the cache with NPUCI_CACHE.")
        else:
            checkup.add("cache", "ok", summary)


def _sites(checkup: Checkup, config: Config, store: Store, has_cards: bool, has_hub: bool) -> dict[str, LocalPool]:
    """Check the targets, and return the pool of each that would build or test on this host."""
    sites = {}
    for name, target in config.pipeline.targets.items():
        check, pool = f"target {name}", config.pools[target.pool]
        site = LocalPool(target.pool, pool, store)
        if pool.kubernetes:
            checkup.add(check, "skipped", "Its steps run on the cluster.")
        elif has_hub and not has_cards:
            checkup.add(check, "skipped", "Its tests go to the hub's runners.")
            if not pool.build_pool:
                sites[name] = site
        elif pool.fallback and not has_cards:
            checkup.add(check, "warning", "No card here, so it falls back to the emulator. Results are emulated.")
        elif pool.device != "ascend":
            checkup.add(check, "ok", f"{plural(site.device.slots, 'slot')} with device '{pool.device}'")
            sites[name] = site
        elif has_cards and not checkup.cards:
            checkup.add(check, "skipped", "The cards could not be listed.")
            sites[name] = site
        elif check_pool(checkup, check, target, site):
            sites[name] = site
    return sites


def _check_cann(checkup: Checkup, site: LocalPool) -> None:
    if version := Host(site.pool).identity(Control()).cann:
        checkup.add("cann", "ok", f"CANN {version} on this host")
    else:
        remedy = "Source CANN's set_env.sh before npuci starts, or give the target an 'image'."
        checkup.add("cann", "warning", f"ASCEND_HOME_PATH is not set. {remedy}")


def _check_emulator(checkup: Checkup, config: Config, sites: dict[str, LocalPool]) -> None:
    def emulates_on_host(name: str, target: Target) -> bool:
        pool = config.pools[target.pool]
        if pool.device == "emulator":
            return not target.image
        return bool(target.gate or (pool.fallback and name not in sites and not checkup.cards))

    if any(emulates_on_host(name, target) for name, target in config.pipeline.targets.items()):
        torch = Prerequisite.TORCH in prerequisites_of(config.pipeline)
        with checkup.checking("emulator"):
            EmulatedHost(Pool(device="emulator"), torch=torch).identity(Control())
            checkup.add("emulator", "ok", f"g++{' and torch are' if torch else ' is'} here")


def _check_third_party(checkup: Checkup, config: Config) -> None:
    if Prerequisite.THIRD_PARTY not in prerequisites_of(config.pipeline):
        return
    for name in sorted({target.pool for target in config.pipeline.targets.values()}):
        if config.pools[name].kubernetes:
            continue  # its pods mount the folder
        check = f"third party {name}"
        with checkup.checking(check):
            folder = third_party.folder(config.pools[name])
            if folder is None:
                problem = "The repo's build downloads opbase and more, which containers and the emulator cannot."
                remedy = f"Put them in a folder, and name it in the pool's 'third_party' or {third_party.VARIABLE}."
                checkup.add(check, "warning", f"{problem} {remedy}")
            elif not (folder / "opbase").is_dir():
                checkup.add(check, "warning", f"{folder} has no opbase/. Clone https://gitcode.com/cann/opbase there.")
            else:
                checkup.add(check, "ok", str(folder))
