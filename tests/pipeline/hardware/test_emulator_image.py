"""docker/emulator, built with no network on a base image of this host's own g++, Python and torch.

The daemon's data stays in ~/.cache/npuci-tests, so only the first run imports the base and compiles the emulator.
"""

import importlib.metadata
import json
import re
import shutil
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import pytest
from support import require
from support.dockerd import private_dockerd
from support.repo import Repo

from npuci.execute.cache.store import key_of
from npuci.files import locked

ROOT = Path(__file__).parents[3]
KEPT = Path.home() / ".cache/npuci-tests"
SAMPLE = "pipeline.yaml build.sh CMakeLists.txt cmake applications/llm/abs applications/llm/common tests/abs"
PROGRAMS = "/bin/sh bash g++ gcc c++ cc as ld ar ranlib cat chmod dirname env ln mkdir nproc rm uname"
C_LIBRARY = "*crt*.o libc.* libc_nonshared.a libm.* libmvec.* libdl.* librt.* libpthread.* libutil.* libgcc_s.*"
UNUSED = re.compile(
    r"\.opt-\d\.pyc$|/libpython.*\.a$|/(torch/test/|torch/bin/test_|cmake/data/doc/|Help/|cc1$|lto1$|f951$)"
)


def installed(*names):
    """The distributions, and all that they need."""
    found, wanted = {}, list(names)
    for name in wanted:
        with suppress(importlib.metadata.PackageNotFoundError):
            if name not in found:
                found[name] = importlib.metadata.distribution(name)
                needs = (need for need in found[name].requires or () if "extra" not in need)
                wanted += [re.match(r"[\w.-]+", need)[0] for need in needs]
    return found


def with_links(path, found):
    """Add the path, and each link on the way to it."""
    reached = Path("/")
    for part in path.parts[1:]:
        reached = reached.parent if part == ".." else reached / part
        if reached.is_symlink():
            found.add(reached)
            reached = with_links(reached.parent / reached.readlink(), found)
    if reached.exists():
        found.add(reached)
    return reached


def host_files(distributions):
    def gcc(question):
        return Path(subprocess.check_output(["g++", question], text=True).strip())

    stdlib = Path(sysconfig.get_path("stdlib"))
    programs = [
        Path(sys.executable),
        gcc("-print-prog-name=cc1plus"),
        *(Path(require(name)) for name in PROGRAMS.split()),
    ]
    gcc_folders = gcc("-print-libgcc-file-name").parent, gcc("-print-prog-name=cc1plus").parent
    paths = [*programs, Path(sys.prefix, "pyvenv.cfg"), Path(sys.executable).with_name("python")]
    paths += [path for folder in (Path("/usr/include"), *gcc_folders) for path in folder.rglob("*")]
    paths += [path for pattern in C_LIBRARY.split() for path in gcc("-print-file-name=libc.so").parent.glob(pattern)]
    for top in (path for path in stdlib.iterdir() if path.name not in ("site-packages", "test")):
        paths += [top, *top.rglob("*")]
    paths += [Path(file.locate()) for one in distributions.values() for file in one.files]
    linked = subprocess.run(["ldd", *programs, *stdlib.glob("lib-dynload/*.so")], capture_output=True, text=True)
    found = set()
    for path in (*paths, *map(Path, re.findall(r"(/\S+) \(0x", linked.stdout))):
        if not UNUSED.search(str(path)):
            with_links(path, found)
    return sorted(found)


def base_image(daemon, tmp_path):
    distributions = installed("torch", "numpy", "pytest", "cmake", "ninja", "build", "setuptools", "wheel")
    versions = {name: one.version for name, one in distributions.items()}
    name = f"host:{key_of(sys.prefix, sys.version, versions, PROGRAMS, C_LIBRARY, UNUSED.pattern)[:12]}"
    if not daemon.api.images(name):
        daemon.api.prune_images({"dangling": False})
        (tmp_path / "files").write_text("\0".join(map(str, [*host_files(distributions), "/tmp"])))
        tar = ["tar", "--create", "--no-recursion", "--null", "--files-from", tmp_path / "files"]
        with subprocess.Popen(tar, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as archive:
            path = f"ENV PATH={Path(sys.executable).parent}:/usr/bin:/bin"
            command = [require("docker"), "import", "--change", path, "-", name]
            subprocess.run(command, stdin=archive.stdout, env=daemon.env, check=True, capture_output=True)
    return name


@pytest.fixture
def keeping_dockerd():
    with locked(KEPT / "docker.lock"), private_dockerd(KEPT / "docker") as daemon:
        yield daemon
        daemon.api.prune_images({"dangling": True})


def test_a_sample_op_is_built_and_tested_inside_the_emulator_image(keeping_dockerd, host, tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.env |= host.env | keeping_dockerd.env
    repo.git("init", "-q", "-b", "main")
    for path in (*SAMPLE.split(), "ops_multimodal_fusion/__init__.py"):
        (repo.root / path).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (ROOT / path).is_dir() else shutil.copy)(ROOT / path, repo.root / path)
    target = {"arch": "arch22", "soc": "ascend910b", "pool": "lab", "image": "npuci-emulator"}
    repo.configure(targets={"a2": target, "950": target | {"arch": "arch35", "soc": "ascend950"}})
    repo.configure(pools={"lab": {"device": "emulator"}})
    repo.configure(builders=repo.pipeline["builders"][:1], steps={})  # no Python op, and no wheel of npuci
    repo.commit()

    base = base_image(keeping_dockerd, tmp_path)
    repo.finish(repo.start("images", "--only", "emulator", "--base", base, "--network", "none"), 1800).expect(0)
    job = repo.finish(repo.start("ci", "--targets", "a2"), 900).expect(0).job
    assert (job["status"], job["build"], job["emulated"]) == ("passed", "built", True)
    assert job["image"] == keeping_dockerd.api.inspect_image("npuci-emulator")["Id"]
    assert job["tests"]["passed"] > 10
    assert job["precision"]["mare"] == 0

    # The emulator's torch_npu also lets the default probe run.
    repo.configure(pools={"lab": {"device": "ascend", "cards": {"ids": [1]}}})
    checks = json.loads(repo.npuci("doctor", "--json", "--probe").expect(0).stdout)["checks"]
    assert {"name": "probe 1", "status": "ok", "message": "the probe passed"} in checks
    assert not keeping_dockerd.containers()
