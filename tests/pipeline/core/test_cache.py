import random
import shutil

from support.repo import Repo, wait_until


def work(run):
    return {key: (job["build"], job["reused"]) for key, job in run.jobs.items()}


def test_an_unchanged_repo_builds_and_tests_nothing(repo):
    assert set(work(repo.npuci("ci").expect(0)).values()) == {("built", False)}
    again = repo.npuci("ci").expect(0)
    assert set(work(again).values()) == {("cached", True)}
    assert "passed (reused)" in again.stdout
    assert again.jobs["mul", "atlas-a2"]["tests"]["passed"] == 1
    assert set(work(repo.npuci("ci", "--fresh")).values()) == {("cached", False)}
    assert set(work(repo.npuci("ci", "--no-cache")).values()) == {("built", False)}
    assert repo.git("status", "--porcelain") == ""


def test_a_test_edit_keeps_the_build(repo):
    repo.npuci("ci")
    repo.append("tests/mul/test_mul.py", "# edited")
    assert work(repo.npuci("ci", "--ops", "mul")) == {("mul", "atlas-a2"): ("cached", False)}


def test_a_failure_is_never_reused(repo):
    repo.append(repo.kernel("mul"), "WRONG")
    repo.npuci("ci", "--changed").expect(1)
    assert work(repo.npuci("ci", "--changed").expect(1)) == {("mul", "atlas-a2"): ("cached", False)}


def test_a_fresh_failure_withdraws_an_earlier_pass(repo, tmp_path):
    repo.set_step("test", run=f"test ! -e {tmp_path}/broken && sh check.sh {{op}} {{junit}}")
    repo.npuci("ci", "--ops", "mul").expect(0)
    (tmp_path / "broken").touch()
    repo.npuci("ci", "--ops", "mul", "--fresh").expect(1)
    repo.npuci("ci", "--ops", "mul").expect(1)


def test_the_command_soc_and_toolchain_are_in_the_key(repo):
    def build(**options):
        return repo.npuci("ci", "--ops", "mul", **options).expect(0).job["build"]

    assert [build(), build()] == ["built", "cached"]
    assert build(env={"CXXFLAGS": "-O0"}) == "built"
    repo.set_step("build", run="sh build.sh {op} {arch} more")
    assert build() == "built"
    targets = repo.pipeline["targets"]
    targets["atlas-a2"]["soc"] = "ascend910_93"
    repo.configure(targets=targets)
    assert build() == "built"


def test_a_workspace_holds_only_the_jobs_inputs(repo):
    repo.write({"docs/table.bin": "1"})
    repo.set_step("build", run='mkdir out; find . -type f | sort; cat "$(echo nib.elbat/scod | rev)"')
    run = repo.npuci("ci", "--ops", "add", "--targets", "atlas-a2").expect(1)
    log = (repo.root / "reports" / run.job["logs"]["build"]).read_text()
    assert [line for line in log.splitlines() if "applications" in line or "tests" in line] == [
        "./applications/llm/add/arch22/CMakeLists.txt",
        "./applications/llm/add/arch22/add.asc",
    ]
    assert "docs/table.bin is not among this step's inputs" in run.stdout


def test_declared_inputs_and_the_whole_tree_reach_the_build(repo):
    data = "applications/llm/add/data"  # another op's
    repo.write({f"{data}/table.bin": "right"})
    repo.set_step("build", run=f"mkdir out; cat {data}/* > out/lib{{op}}.so", inputs=[f"{data}/*.bin"])
    repo.npuci("ci", "--ops", "mul").expect(0)
    repo.write({f"{data}/table.bin": "WRONG"})
    assert repo.npuci("ci", "--ops", "mul").job["status"] == "failed"
    repo.write({f"{data}/table.bin": "right", f"{data}/other.txt": "WRONG"})
    repo.npuci("ci", "--ops", "mul").expect(0)
    repo.configure(builders=[repo.pipeline["builders"][0] | {"workspace": "tree"}])
    assert repo.npuci("ci", "--ops", "mul").job["status"] == "failed"


def test_a_script_that_the_build_script_names_is_an_input(repo):
    repo.write({"tools/finish.sh": "true\n"})
    repo.append("build.sh", '. "$PWD/tools/finish.sh"')
    repo.npuci("ci", "--ops", "mul").expect(0)
    repo.write({"tools/finish.sh": "false\n"})
    assert repo.npuci("ci", "--ops", "mul").job["status"] == "blocked"


def test_an_edit_during_a_run_cannot_poison_the_cache(repo, tmp_path):
    wait = f"touch {tmp_path}/began; until [ -e {tmp_path}/go ]; do sleep 0.02; done"
    repo.set_step("build", run=f"{wait}; sh build.sh {{op}} {{arch}}")
    process = repo.start("ci", "--ops", "mul")
    wait_until((tmp_path / "began").exists)
    repo.append(repo.kernel("mul"), "WRONG")
    (tmp_path / "go").touch()
    repo.finish(process).expect(0)
    repo.npuci("ci", "--ops", "mul").expect(1)


def test_any_damaged_entry_is_a_miss(repo):
    repo.append(repo.kernel("mul"), "WRONG")
    expected = {key: job["status"] for key, job in repo.npuci("ci").jobs.items()}
    chance = random.Random(1)
    for share in (0.3, 1):
        for file in sorted(path for path in repo.cache.rglob("*") if path.is_file() and chance.random() < share):
            file.write_bytes(
                chance.choice([b"", file.read_bytes()[:-3], file.read_bytes().replace(b"WRONG", b"right")])
            )
        assert {key: job["status"] for key, job in repo.npuci("ci").expect(1).jobs.items()} == expected


def test_simultaneous_runs_share_a_cache(repo, tmp_path):
    repo.env["NPUCI_CACHE_SIZE"] = "1kB"  # every run evicts all that it may
    copies = [Repo(shutil.copytree(repo.root, tmp_path / f"copy{n}"), cache=repo.cache) for n in range(2)]
    for copy in copies:
        copy.env = repo.env
    runs = [(one, one.start("ci")) for one in (repo, repo, *copies)]
    for one, process in runs:
        one.finish(process).expect(0)


def test_the_cache_stays_under_its_cap_and_keeps_the_newest(repo):
    repo.env["NPUCI_CACHE_SIZE"] = "3MB"
    repo.set_step("build", run="mkdir out; head -c 900000 /dev/urandom > out/lib{op}.so")
    for _ in range(5):
        repo.append(repo.kernel("mul"))
        repo.npuci("ci", "--ops", "mul").expect(0)
        assert sum(path.stat().st_size for path in repo.cache.rglob("*") if path.is_file()) <= 3_000_000
    assert repo.npuci("ci", "--ops", "mul").job["build"] == "cached"


def test_a_cache_inside_the_checkout_is_no_change_and_leaks_nothing(one_op):
    test = """
        def test_it(pytestconfig):
            assert pytestconfig.rootpath.samefile(".")
            assert not pytestconfig.getini("xfail_strict")
    """
    one_op.write({"tools/pytest.ini": "[pytest]\nxfail_strict = true\n", "tests/add/test_add.py": test})
    one_op.commit()
    one_op.env["NPUCI_CACHE"] = str(one_op.root / "tools/.cache")
    one_op.npuci("ci").expect(0)
    assert one_op.git("status", "--porcelain") == ""
