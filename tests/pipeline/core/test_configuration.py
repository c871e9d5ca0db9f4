import json
import re

import pytest
from support.repo import PIPELINE, Repo

from npuci.config.load import load_config
from npuci.tasks import namespace


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("      timeout: 600", "      timeot: 600", ["pipeline.yaml:16:", "unknown key 'timeot'", "'timeout'?"]),
        ("builders:", "builder:", ["pipeline.yaml:7:", "'builders'?"]),
        ("soc: ascend950,", "sock: ascend950,", ["pipeline.yaml:4:", "'soc'?"]),
        ("  ascend-950:", "  atlas-a2:", ["pipeline.yaml:4:", "'atlas-a2' is repeated", "line 3"]),
        ("ascend950, pool: cpu", "ascend950, pool: cpus", ["pipeline.yaml:4:", "no pool 'cpus'", "'cpu'?"]),
        ("device: none", "device: emulater", ["pipeline.yaml:6:", "'emulator'?"]),
        ("slots: 2", "slots: 0", ["pipeline.yaml:6:", "pools.cpu.slots"]),
        ("torch-extension", "torch_extension", ["pipeline.yaml:8:", "'torch-extension'?"]),
        ("applications/*", "application/*", ["pipeline.yaml:9:", "matches no op", "'applications/llm/{op}'?"]),
        ("arch: arch35", "arch: arch53", ["pipeline.yaml:2:", "claims the arch folder applications/llm/add/arch35"]),
        ("{op} {arch}", "{op} {arc}", ["pipeline.yaml:12:", "{arc}", "'arch'?"]),
        ('["out/lib{op}.so"]', '["../lib{op}.so"]', ["pipeline.yaml:13:", "without '..'"]),
        ("version: 1", "version: 2", ["pipeline.yaml:1:", "version"]),
        ("version: 1", 'version: "1"', ["pipeline.yaml:1:", "Remove the quotes"]),
        ("version: 1", "version:\u00a01", ["pipeline.yaml:1:", "no-break space"]),
        ("    tests: ", "    tests：", ["pipeline.yaml:10:", "fullwidth colon"]),
        ("    tests:", "\u3000\u3000tests:", ["pipeline.yaml:10:", "ideographic space"]),
        ("    tests:", "\ttests:", ["pipeline.yaml:10:", "Indent with spaces"]),
        ("ignore:", "allow_untested: [mull]\nignore:", ["pipeline.yaml:17:", "'mul'?"]),
        (PIPELINE, "", ["pipeline.yaml:1:", "'targets' is missing"]),
        (PIPELINE, "- a list", ["pipeline.yaml:1:", "must be a mapping"]),
        ("version: 1", "version: 1\na: &a [*a]", ["alias"]),
        ("version: 1", "version: 1\n#" + "x" * 300_000, ["256 KiB"]),
        ("version: 1", "version: " + "[" * 5000, ["pipeline.yaml"]),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_mistake_is_named_with_its_line_and_remedy(repo, old, new, expected):
    assert old in PIPELINE
    repo.write({"pipeline.yaml": PIPELINE.replace(old, new)})
    error = repo.npuci("plan").expect(2).stderr
    assert [part for part in expected if part not in error] == [], error


def test_an_alias_bomb_is_refused(repo):
    levels = "".join(f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]\n" for n in range(1, 12))
    repo.write({"pipeline.yaml": f"k0: &k0 [x]\n{levels}"})
    assert "more than 50000 values" in repo.npuci("plan").expect(2).stderr


def test_a_pool_file_is_read_and_checked(repo):
    repo.configure(pools={})
    repo.write({"runners/cpu.yaml": "device: none\nslot: 2\n"})
    assert "runners/cpu.yaml:2: unknown key 'slot'. Did you mean 'slots'?" in repo.npuci("plan").expect(2).stderr
    repo.write({"runners/cpu.yaml": "device: none\nslots: 2\n"})
    assert len(repo.plan()["jobs"]) == 3


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["--ops", "ad"], "Did you mean 'add'?"),
        (["--targets", "atlas-a3"], "Did you mean 'atlas-a2'?"),
        (["--ops", "mul", "--targets", "ascend-950"], "No job"),
        (["--ops", ""], "--ops is empty"),
        (["--chnged"], "--chnged"),
        (["--changed", "--base", "nowhere"], "no commit 'nowhere'"),
        (["--filelist", "absent.txt"], "absent.txt: cannot be read"),
        (["--jobs", "0"], "--jobs"),
    ],
)
def test_a_wrong_flag_exits_2(repo, args, expected):
    assert expected in repo.npuci("ci", *args).expect(2).stderr


def test_invoke_and_npuci_agree_on_a_wrong_flag(repo):
    repo.write({"tasks.py": "from npuci.tasks import namespace\n"})
    assert "--chnged" in repo.npuci("ci", "--chnged", program="invoke").expect(2).stderr
    assert "add on atlas-a2" in repo.npuci("plan", program="invoke").expect(0).stdout


@pytest.mark.parametrize("task", sorted(namespace.task_names))
def test_every_task_explains_itself_and_its_flags(tmp_path, task):
    text = Repo(tmp_path).npuci(task, "--help").expect(0).stdout
    assert namespace[task].__doc__.splitlines()[0] in text
    assert re.findall(r"(?m)^  --\S+ *$", text) == []


def test_pipeline_as_windows_saves_it_reads_the_same(repo):
    repo.write({"pipeline.yaml": PIPELINE})
    clean = repo.plan()
    repo.write({"pipeline.yaml": ("\ufeff# 流水线\n\n" + PIPELINE + "\n\n").replace("\n", "\r\n").encode()})
    assert repo.plan() == clean


def test_a_file_with_an_earlier_releases_keys_opens_and_each_is_named(repo):
    clean = repo.plan()
    repo.configure(
        cache_size="1kB",
        performance={"significance": 0.01, "gate_emulated": True, "min_slowdown": 0.1},
        nightly={"max_bisects": 3},
        pools={"cpu": {"device": "none", "cards": {"smi_timeout": 5, "probe_timeout": 5}}},
    )
    outcome = repo.npuci("plan", "--json").expect(0)
    assert json.loads(outcome.stdout) == clean
    named = re.findall(r"(?m)^pipeline.yaml:\d+: '(\w+)' no longer has an effect.*Delete it\.$", outcome.stderr)
    assert " ".join(sorted(named)) == "cache_size gate_emulated max_bisects probe_timeout significance smi_timeout"
    assert load_config(repo.root).pipeline.performance.min_slowdown == 0.1


def test_another_encoding_is_named(repo):
    repo.write({"pipeline.yaml": (PIPELINE + "# 流水线\n").encode("gbk")})
    assert "pipeline.yaml:18: not UTF-8" in repo.npuci("plan").expect(2).stderr


def test_anchors_and_merge_keys_work(repo):
    text = PIPELINE.replace("atlas-a2:   {", "atlas-a2: &a2 {")
    repo.write({"pipeline.yaml": text.replace("pools:", "  atlas-a3: {<<: *a2, soc: ascend910_93}\npools:")})
    assert [job["op"] for job in repo.plan("--targets", "atlas-a3")["jobs"]] == ["add", "mul"]


def test_outside_an_op_repo_the_remedy_is_init(tmp_path):
    assert "npuci init" in Repo(tmp_path / "empty").npuci("ci").expect(2).stderr


def test_a_broken_configuration_withdraws_the_last_pass(repo):
    assert repo.npuci("ci").summary["verdict"] == "passed"
    repo.append("pipeline.yaml", "oops: 1")
    assert repo.npuci("ci").expect(2).summary["verdict"] == "error"
    assert not (repo.root / "reports/latest/junit.xml").exists()


def test_every_task_and_flag_has_help_however_often_it_is_read():
    for name in [*namespace.task_names] * 2:
        task = namespace[name]
        assert task.__doc__, name
        assert [argument.name for argument in task.get_arguments() if not argument.help] == [], name
