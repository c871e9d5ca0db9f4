"""A plan that takes an earlier plan's conclusions is the plan that would be made without them."""

import random
from dataclasses import replace

import pytest
from support.repo import Repo

from npuci.config.load import load_config
from npuci.plan import conclusions
from npuci.plan.inputs import Inputs
from npuci.plan.project import Project
from npuci.plan.select import Selection, make_plan
from npuci.plan.sharing import Sharing
from npuci.repo.scans import Scans

KERNEL, COMMON = Repo.kernel("add"), "applications/llm/common"
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\n"
# What each file may hold. Most versions of a file have the same references, and differ in something else that is read.
VERSIONS = {
    KERNEL: ["// one", "// two", '#include "../../common/a.h"', '#include "../../common/table"'],
    f"{COMMON}/a.h": ["// one", "// two", '#include "b.h"', 'fopen("tuning/x.cfg")', 'fopen("docs/b/limits.md")'],
    f"{COMMON}/b.h": ["// one", 'fopen("docs/a/limits.md")', 'fopen("docs/b/limits.md")'],
    f"{COMMON}/table": ["1, 2", '#include "b.h"', "sh tools/pack.sh"],
    "applications/llm/mul/arch22/CMakeLists.txt": ["", "file(GLOB x docs/a/*)", "file(GLOB x docs/b/*)"],
    "build.sh": ["true", "sh tools/pack", "sh tools/pack.sh", "cat docs/a/*", "cat docs/b/*"],
    "tools/pack": ["true", "cat tuning/x.cfg docs/a/limits.md"],
    "tools/pack.sh": ["true", "ls tuning", "ls docs"],
    "tests/add/test_add.py": ["", "import helper", "import os; os.listdir('docs')", "import os; os.listdir('tuning')"],
    "tests/helper.py": ["", "import test_tools"],
    "tests/test_tools.py": ["", "def test_it(): pass"],
    "tuning/x.cfg": ["one", "two"],
    "docs/a/limits.md": ["one", "two"],
    "docs/b/limits.md": ["one", "two"],
}
IGNORES = ['["docs/**"]', '["docs/a/**", "tuning"]', '["tools"]']


@pytest.fixture
def two_ops(tmp_path, monkeypatch):
    repo = Repo.create(tmp_path / "repo", {"add": ["arch22"], "mul": ["arch22"]})
    repo.write({path: versions[0] for path, versions in VERSIONS.items()})
    repo.commit()
    monkeypatch.setenv("NPUCI_CACHE", str(repo.cache))
    return repo


@pytest.fixture
def traces(monkeypatch):
    """Count how often one of the conclusions is worked out."""
    calls, trace = [], Sharing._trace
    monkeypatch.setattr(Sharing, "_trace", lambda sharing: calls.append(sharing) or trace(sharing))
    return calls


def answers(repo, *, afresh=False):
    """Return all that a run takes from planning."""
    config = load_config(repo.root)
    project = Project(config, scans=Scans(repo.cache / "scans", repo.root) if afresh else None)
    plan, inputs = make_plan(project, Selection(changed=True)), Inputs(project)
    given = {job.id: (inputs.for_build(job), inputs.for_test(job)) for job in project.matrix}
    readers = {path: sorted(project.sharing.unnamed_users(path, is_edit=True)) for path in project.tree.paths}
    of_every_test = project.sharing.every_tests
    project.save()
    return plan.as_json(lambda _: ()), given, readers, of_every_test


def edit(repo, chance):
    path = chance.choice(sorted(VERSIONS))
    file, action = repo.root / path, chance.choice(["write"] * 8 + ["delete", "link", "chmod", "ignore"])
    if action == "ignore":
        kept = (repo.root / "pipeline.yaml").read_text().partition("ignore:")[0]
        repo.write({"pipeline.yaml": f"{kept}ignore: {chance.choice(IGNORES)}\n"})
    elif action == "chmod":
        (repo.root / "tools/pack").touch()
        (repo.root / "tools/pack").chmod(chance.choice([0o644, 0o755]))
    elif action == "link":
        (link := repo.root / f"{COMMON}/linked.cfg").unlink(missing_ok=True)
        link.symlink_to(chance.choice(["../../../tuning/x.cfg", "../../../tools/pack.sh"]))
    elif action == "delete" and path != KERNEL:
        file.unlink(missing_ok=True)
    else:
        repo.write({path: chance.choice(VERSIONS[path])})


@pytest.mark.parametrize("seed", range(8))
def test_kept_conclusions_change_no_answer(two_ops, seed):
    chance = random.Random(seed)
    for _ in range(30):
        edit(two_ops, chance)
        if chance.random() < 0.5:  # it draws only some of them, and the next adds the rest
            make_plan(Project(load_config(two_ops.root)), Selection(changed=True))
        assert answers(two_ops) == answers(two_ops, afresh=True), two_ops.git("status", "--short")
        if chance.random() < 0.7:
            two_ops.git("add", "--all")
            two_ops.git("commit", "--quiet", "--allow-empty", "--message=edit")


@pytest.mark.parametrize(
    ("files", "stand"),
    [
        ({KERNEL: "// edited"}, True),
        ({"docs/a/limits.md": "edited"}, True),
        ({KERNEL: '#include "../../common/a.h"'}, False),
        ({"tools/pack.sh": "ls tuning"}, False),
        ({"tools/new.h": ""}, False),
    ],
)
def test_conclusions_stand_until_something_changes_that_they_rest_on(two_ops, traces, files, stand):
    answers(two_ops)
    two_ops.write(files)
    answers(two_ops)
    assert len(traces) == (1 if stand else 2)


def test_a_run_leaves_conclusions_that_outlast_the_next_edit_of_the_kernel_that_it_linted(two_ops, traces):
    two_ops.write({"build.sh": "mkdir out; touch out/lib$1.so"})
    two_ops.commit()
    two_ops.append(KERNEL)
    two_ops.npuci("ci", "--changed").expect(0)
    two_ops.append(KERNEL)
    answers(two_ops)
    assert not traces


def test_a_script_that_becomes_a_program_is_followed(two_ops):
    two_ops.write({"build.sh": "tools/pack", "tools/pack": "cat docs/a/*"})
    before = answers(two_ops)
    (two_ops.root / "tools/pack").chmod(0o755)
    assert before[1] != answers(two_ops)[1] == answers(two_ops, afresh=True)[1]


def test_settings_that_no_file_of_the_tree_holds_have_conclusions_of_their_own(two_ops):
    config = load_config(two_ops.root)
    assert "tuning/x.cfg" in answers(two_ops)[3]
    governed = replace(config, pipeline=config.pipeline.model_copy(update={"ignore": ("tuning",)}))
    assert "tuning/x.cfg" not in Project(governed).sharing.every_tests


def test_a_conclusion_still_rests_on_its_files_when_a_later_plan_has_added_another(two_ops):
    def concluded(name, path):
        project = Project(load_config(two_ops.root))
        answer = project.conclusions.get(name, lambda: [project.sources.text(path)])
        project.save()
        return answer

    concluded("first", "docs/a/limits.md")
    concluded("second", "docs/b/limits.md")
    two_ops.write({"docs/a/limits.md": "edited"})
    assert concluded("first", "docs/a/limits.md") == ["edited"]


def test_another_npuci_draws_its_own_conclusions(two_ops, traces, monkeypatch):
    answers(two_ops)
    monkeypatch.setattr(conclusions, "CODE", "another")
    answers(two_ops)
    assert len(traces) == 2


def test_nothing_is_kept_that_rests_on_a_pointer_in_place_of_its_content(two_ops, traces):
    two_ops.write({"tuning/list.txt": LFS_POINTER})
    answers(two_ops)
    answers(two_ops)
    assert len(traces) == 2


def test_damaged_conclusions_are_drawn_again(two_ops, traces):
    before = answers(two_ops)
    for file in (two_ops.cache / "scans").iterdir():
        file.write_bytes(file.read_bytes().replace(b"build.sh", b"built.sh"))
    assert answers(two_ops) == before
    assert len(traces) == 2


def test_an_included_file_is_read_as_c_even_if_it_may_be_a_script(two_ops):
    two_ops.write({KERNEL: '#include "../../common/table"', f"{COMMON}/table": '#include "b.h"\n{1.5, 2.5}'})
    two_ops.write({Repo.kernel("mul"): '#include "../../common/b.h"'})
    (two_ops.root / COMMON / "table").chmod(0o755)
    two_ops.commit()
    two_ops.append(f"{COMMON}/b.h")
    assert [job["op"] for job in answers(two_ops)[0]["jobs"]] == ["add", "mul"]
