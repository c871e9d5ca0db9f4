"""What each release's users rely on: its stored data, its flags, its JSON keys and its pipeline.yaml."""

import json
import subprocess
import sys

import pytest
from figures_support import ROOT
from support import RELEASES, released_source
from support.cards import FakeHost
from support.repo import Repo

from npuci.config.load import load_config
from npuci.config.retired import replacement_of
from npuci.history.store import History

LIST_FLAGS = """
import json
from npuci.tasks import namespace

flags = {}
for context in namespace.to_contexts():
    for argument in context.args.values():
        for name in argument.names:
            flags[f"{context.name} {name}"] = [argument.takes_value, argument.positional]
    flags[context.name] = []
print(json.dumps(flags))
"""
LIST_SETTINGS = """
import json
from npuci.config.pipeline import Pipeline

print(json.dumps(Pipeline.model_json_schema()))
"""


@pytest.fixture(scope="module", params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def released(release, tmp_path_factory):
    return {"PYTHONPATH": released_source(tmp_path_factory.mktemp("release"), release)}


def printed(program, env=None):
    return json.loads(subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, check=True).stdout)


def keys(value, path=""):
    """Every path to a value in parsed JSON."""
    if isinstance(value, dict):
        return {path}.union(*(keys(inner, f"{path}.{key}") for key, inner in value.items()))
    if isinstance(value, list):
        return {path}.union(*(keys(inner, f"{path}[]") for inner in value))
    return {path}


def settings(schema, node=None, path=""):
    """Every key that a JSON Schema allows, and every word that a key may be set to."""
    node = schema if node is None else node
    if "$ref" in node:
        return settings(schema, schema["$defs"][node["$ref"].rpartition("/")[2]], path)
    inner = [(each, f"{path}.{key}") for key, each in node.get("properties", {}).items()]
    inner += [(each, path) for each in (*node.get("anyOf", ()), *node.get("patternProperties", {}).values())]
    inner += [(node[key], path) for key in ("items", "additionalProperties") if isinstance(node.get(key), dict)]
    words = {f"{path}={word}" for word in node.get("enum", ())}
    return {path, *words}.union(*(settings(schema, each, below) for each, below in inner))


def test_every_task_and_flag_remains(released):
    old, new = printed(LIST_FLAGS, released), printed(LIST_FLAGS)
    assert "ci changed" in old
    assert {flag: new.get(flag) for flag in old} == old


def test_every_setting_remains_or_has_an_upgrade_step(released):
    old, new = (settings(printed(LIST_SETTINGS, env)) for env in (released, None))
    assert {".builders.test.run", ".performance.gate=history"} <= old
    for gone in old - new:
        assert replacement_of(tuple(gone.split(".")[1:]))
        assert f"{'.'.join(gone.split('.')[1:][-2:])}`" in (ROOT / "CHANGELOG.md").read_text()


def test_the_releases_own_configuration_opens(release, released, tmp_path):
    archive = subprocess.check_output(["git", "archive", release, "pipeline.yaml", "runners"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive, check=True)
    assert {"atlas-a2", "ascend-950"} <= load_config(tmp_path).pipeline.targets.keys()


def json_outputs(repo, env):
    """The keys of each JSON output, after a nightly in which a job newly fails."""
    night = repo.npuci("nightly", env=env).expect(1)
    outputs = {"summary": night.summary, "nightly": json.loads((repo.root / "reports/latest/nightly.json").read_text())}
    for task in ("plan", "cards"):
        outputs[task] = json.loads(repo.npuci(task, "--json", env=env).expect(0).stdout)
    return outputs


def test_a_history_goes_on_where_the_release_left_it_and_all_json_keys_remain(released, tmp_path):
    repo = Repo.create(tmp_path / "repo", {"add": ["arch22"], "mul": ["arch22"]})
    repo.env |= FakeHost(tmp_path / "host", cards=1).env
    repo.configure(pools={"cpu": {"device": "ascend"}})
    repo.commit()
    summaries = [repo.npuci("nightly", env=released).expect(0).summary]
    repo.append(repo.kernel("mul"), "WRONG")
    broke_mul = repo.commit()
    old = json_outputs(repo, released)
    summaries.append(old["summary"])

    repo.append(repo.kernel("add"), "WRONG")
    broke_add = repo.commit()
    new = json_outputs(repo, {})
    assert keys(old) - keys(new) == set()
    assert [commit["id"] for entry in new["nightly"]["newly_failing"] for commit in entry["commits"]] == [broke_add]
    (still,) = new["nightly"]["still_failing"]
    assert (still["op"], broke_mul[:10] in still["text"]) == ("mul", True)

    with History.open(repo.root / "reports/history.sqlite3") as history:
        for summary in summaries:
            stored = history.load(summary["run"]["id"])
            assert stored.verdict == summary["verdict"]
            assert {job.op: (job.status, job.counts, job.message, job.place.card) for job in stored.jobs} == {
                job["op"]: (job["status"], job["tests"], job["message"], job["card"]) for job in summary["jobs"]
            }
