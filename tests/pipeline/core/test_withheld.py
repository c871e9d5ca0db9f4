"""What npuci keeps from a test never turns its failure into a pass: files, cards and the shell's variables."""

import shutil
from types import SimpleNamespace

import pytest
from support.cards import FakeHost
from support.repo import Repo

from npuci.config.load import load_config
from npuci.config.pool import Pool
from npuci.errors import InfrastructureError
from npuci.execute.testing.evidence import Evidence
from npuci.execute.testing.skip_conditions import SkipConditions
from npuci.execute.testing.withheld import Withheld
from npuci.plan.inputs import Inputs
from npuci.plan.project import Project
from npuci.plan.select import Selection, make_plan
from npuci.results.model import Case, Outcome

HEADER = "applications/llm/add/arch22/tiling.h"
OVER_HEADERS = """
    from pathlib import Path

    def test_headers():
        for header in (Path(__file__).parents[2] / "applications/llm/add").rglob("*.h"):
            assert "WRONG" not in header.read_text()
"""


def test_a_loop_over_the_ops_headers_sees_them_without_sources(project):
    project.set_step("test", sources=False)
    project.write({"tests/add/test_headers.py": OVER_HEADERS, HEADER: ""})
    project.commit()
    project.npuci("ci").expect(0)
    project.write({HEADER: "WRONG"})
    assert project.npuci("ci", "--changed").expect(1).job["tests"]["failed"] == 1


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    repo = Repo.create(tmp_path_factory.mktemp("withheld") / "repo", {op: ["arch22"] for op in ("add", "mul")})
    repo.set_step("test", sources=False)
    repo.write({HEADER: "", "docs/limits.md": "", "common/shared.h": "", repo.kernel("add"): '#include "shared.h"'})
    return repo


HERE = "HERE = Path(__file__).resolve().parent\nROOT = HERE.parent.parent\n"


@pytest.mark.parametrize(
    ("code", "path", "is_seen"),
    [
        ("glob.glob('applications/*/*/arch22/*.h')", HEADER, True),
        ("glob.glob('**/*.h', recursive=True)", HEADER, True),
        ("glob('*/add/*/*.[hc]', root_dir=ROOT / 'applications')", HEADER, True),
        ("ROOT.rglob('*.h')", HEADER, True),
        ("os.walk(os.path.join(os.path.dirname(__file__), '..', '..', 'applications'))", HEADER, True),
        ("os.listdir(top / 'add' / 'arch22')", HEADER, True),
        ("(ROOT / 'applications' / 'llm' / op / 'arch22' / 'tiling.h').exists()", HEADER, True),
        ("os.path.isfile('applications/llm/%s/arch22/tiling.h' % op)", HEADER, True),
        ("for op in ['add']: Path(f'{ROOT}/applications/llm/{op}').iterdir()", HEADER, True),
        ("open(ROOT / 'docs' / 'limits.md')", "docs/limits.md", True),
        ("folder.glob('*.h')", "common/shared.h", True),
        ("folder.glob('*.h')", HEADER, False),
        ("os.listdir(tmp_path)", HEADER, False),
        ("(ROOT / 'applications/llm' / os.environ['NPUCI_OP']).rglob('*.h')", HEADER, False),
        ("(ROOT / 'applications/llm' / HERE.name).rglob('*.h')", HEADER, False),
        ("os.walk('.')", HEADER, True),
        ("os.listdir('.')", HEADER, False),
        ("HERE.glob('*')", HEADER, False),
        ("ROOT.rglob('*.so')", HEADER, False),
        ("sys.path.insert(0, str(ROOT / 'applications'))", HEADER, False),
        ("for op in ['mul']: (ROOT / 'applications/llm' / op).iterdir()", HEADER, False),
    ],
)
@pytest.mark.parametrize("script", ["tests/mul/test_more.py", "tests/helpers/lookup.py"])
def test_a_file_that_a_test_would_look_at_is_its_input(pristine, tmp_path, code, path, is_seen, script):
    repo = Repo(shutil.copytree(pristine.root, tmp_path / "repo"))
    repo.write({"tests/mul/test_more.py": "import helpers.lookup", script: HERE + code})
    repo.commit()
    repo.append(path)
    project = Project(load_config(repo.root))
    selected = {job.op.name for job in make_plan(project, Selection(changed=True)).jobs}
    assert ("mul" in selected, path in Inputs(project).for_test(project.job("mul", "atlas-a2"))) == (is_seen, is_seen)


@pytest.mark.parametrize(
    ("script", "code", "is_seen"),
    [
        ("test_more.py", "os.listdir(folder)", True),
        ("test_more.py", "Path(os.environ['SOURCES']).glob('*.h')", True),
        ("test_more.py", "glob.glob(f'applications/*/{os.getenv(\"NPUCI_OP\")}/*/*.h')", True),
        ("more.sh", 'for header in "$folder"/*.h; do :; done', True),
        ("test_more.py", "folder.glob('*.bin')", False),
    ],
)
def test_even_a_vague_search_gets_the_ops_own_sources(pristine, tmp_path, script, code, is_seen):
    repo = Repo(shutil.copytree(pristine.root, tmp_path / "repo"))
    repo.write({f"tests/add/{script}": code})
    project = Project(load_config(repo.root))
    assert (HEADER in Inputs(project).for_test(project.job("add", "atlas-a2"))) == is_seen


SKIPS = """
    import os, pytest

    def device_count():
        return len(os.environ["ASCEND_RT_VISIBLE_DEVICES"].split(","))

    def test_plain(): pass
    def test_other(): pass

    @pytest.mark.skipif({}, reason="not today")
    def test_it(): assert 0
"""


def test_a_skip_for_want_of_a_card_that_the_host_has_is_no_pass(one_op, tmp_path):
    one_op.env |= FakeHost(tmp_path / "host", cards=2).env
    one_op.configure(pools={"cpu": {"device": "ascend"}})
    one_op.write({"tests/add/test_add.py": SKIPS.format("device_count() < 2")})
    job = one_op.npuci("ci").expect(1).job
    assert job["status"] == "untested"
    assert "test_add.py::test_it: not today. It wants more cards than the job's 1. Set 'cards: 2'" in job["message"]
    one_op.configure(ops={"add": {"cards": 2}})
    assert one_op.npuci("ci").expect(1).job["status"] == "failed"
    one_op.configure(ops={})
    one_op.write({"tests/add/test_add.py": SKIPS.format("device_count() < 8")})  # as it would by hand
    one_op.npuci("ci").expect(0)


def test_a_skip_for_want_of_a_variable_that_the_shell_has_is_no_pass(project):
    project.write({"tests/add/test_add.py": SKIPS.format("not os.environ.get('MODEL_DIR')")})
    project.npuci("ci").expect(0)  # as it would by hand
    job = project.npuci("ci", env={"MODEL_DIR": "/models"}).expect(1).job
    assert job["status"] == "untested"
    assert "It lacks your shell's MODEL_DIR. Add that to the pool's 'pass_env'" in job["message"]


def test_the_variable_is_passed_or_the_skip_excused(one_op):
    one_op.write({"tests/add/test_add.py": SKIPS.format("not os.environ.get('MODEL_DIR')")})
    one_op.env["MODEL_DIR"] = "/models"
    one_op.set_step("test", allow_skipped="tests/add/test_add.py::test_it")
    one_op.npuci("ci").expect(0)
    one_op.configure(pools={"cpu": {"device": "none", "pass_env": ["MODEL_DIR"]}})
    assert one_op.npuci("ci").expect(1).job["status"] == "failed"


def test_the_nightly_runs_together_the_tests_that_shards_part(one_op):
    tests = "launches = []\n" + "".join(f"def test_{n}(): launches.append(1); assert launches == [1]\n" for n in "ab")
    one_op.write({"tests/add/test_add.py": tests})
    one_op.set_step("test", shards=2)
    one_op.commit()
    one_op.npuci("ci").expect(0)
    run = one_op.npuci("nightly").expect(1)
    assert (run.job["tests"]["failed"], "If it has `shards`" in run.stdout) == (1, True)


def test_a_skip_for_want_of_a_file_in_the_hosts_home_is_no_pass(one_op, tmp_path):
    one_op.write({"tests/add/test_add.py": SKIPS.format("not os.path.exists(os.path.expanduser('~/goldens'))")})
    one_op.env["HOME"] = str(tmp_path)
    (tmp_path / "goldens").mkdir()
    assert "It lacks ~/goldens" in one_op.npuci("ci").expect(1).job["message"]
    (tmp_path / "goldens").rmdir()
    one_op.npuci("ci").expect(0)  # as it would by hand


HELPER = b"import os\nMODELS = os.getenv('MODEL_DIR')\nSEED = os.getenv('SEED')\ndef has_models(): return bool(MODELS)"


@pytest.mark.parametrize(
    ("code", "depends"),
    [
        ("@pytest.mark.skipif(not has_models(), reason='why')\ndef test(): pass", True),
        ("@unittest.skipUnless(helper.MODELS, 'why')\nclass Test: pass", True),
        ("def test():\n    path = MODELS\n    if not path:\n        pytest.skip(f'why {path}')", True),
        ("def test():\n    try: os.environ['MODEL_DIR']\n    except KeyError: pytest.skip('why')", True),
        ("def hook(items):\n    if MODELS: return\n    for i in items: i.add_marker(mark.skip(reason='why'))", True),
        ("later = mark.skip(reason='why')\ndef hook(item):\n    if not MODELS: item.add_marker(later)", True),
        ("def test(dtype):\n    if dtype == 'bf16': pytest.skip('why')\n    load(MODELS)", False),
        ("def a():\n    if not MODELS: pytest.skip('other')\ndef b(n):\n    if n: pytest.skip('why')", False),
    ],
)
def test_what_a_skip_depends_on(code, depends):
    found = SkipConditions([HELPER, code.encode()]).behind("why None")
    assert ("MODEL_DIR" in found, "SEED" in found) == (depends, False)


@pytest.mark.parametrize(
    ("code", "reason", "cards", "remedy"),
    [
        ("skipif(npu.device_count() < 4, reason=R)", "busy", 1, "'cards: 4'"),
        ("skipif(npu.device_count() <= 1, reason=R)", "busy", 1, "'cards: 2'"),
        ("", "Multi-NPU condition not satisfied", 1, "'cards: 2'"),
        ("", "需要4张卡", 2, "'cards: 4'"),
        ("", "Set MODEL_DIR to run it", 1, "MODEL_DIR"),
        ("skipif(npu.device_count() < 16, reason=R)", "busy", 1, ""),
        ("skipif(npu.device_count() < 2 or old_chip, reason=R)", "busy", 2, ""),
        ("skipif(npu.device_count() == 0 or old_chip, reason=R)", "busy", 1, ""),
        ("skip(reason=R)", "broken on 2 cards, and without MODEL_DIR", 1, ""),
        ("skipif(old_chip, reason=R)", "too slow in CI", 1, ""),
    ],
)
def test_only_a_skip_that_npuci_may_have_caused_gets_a_remedy(tmp_path, code, reason, cards, remedy):
    def require_cards(soc, count):
        if count > 8:
            raise InfrastructureError("The host has 8.")

    (tmp_path / "test_a.py").write_text(code.replace("=R", f"={reason!r}"))
    spec = SimpleNamespace(shell_variables=("MODEL_DIR", "CI"), env={}, cards=cards, device="ascend", soc="ascend910b")
    pool = SimpleNamespace(pool=Pool(device="ascend"), device=SimpleNamespace(require_cards=require_cards))
    workspace = SimpleNamespace(work=tmp_path, find=lambda folder, pattern: folder.glob(pattern))
    withheld = Withheld(spec, pool, workspace, Evidence(variables={"PATH"}))
    found = withheld.remedies({"a": Case("", "a", Outcome.SKIPPED, message=reason)}).get("a", "")
    assert (remedy in found, bool(found)) == (True, bool(remedy))
