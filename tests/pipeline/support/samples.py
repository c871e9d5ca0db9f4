"""The sample op repo, copied out as an op repo of its own."""

import shutil
from pathlib import Path

from support.repo import Repo

ROOT = Path(__file__).parents[3]
_PARTS = ("applications", "cmake", "ops_multimodal_fusion", "runners", "tests")


def copy_samples(root):
    for part in _PARTS:
        shutil.copytree(ROOT / part, root / part, ignore=shutil.ignore_patterns("pipeline", "__pycache__", "*.so"))
    for name in ("build.sh", "CMakeLists.txt", "pipeline.yaml", "pyproject.toml", ".gitignore"):
        shutil.copy(ROOT / name, root)
    repo = Repo(root)
    repo.configure(steps={})  # they are about npuci's own source, which is not copied
    repo.configure(generated_cases={"seconds": 0})  # they would take that long for every edit
    repo.git("init", "-q", "-b", "main")
    repo.commit("Add the sample ops")
    return repo
