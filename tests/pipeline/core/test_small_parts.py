import asyncio
import json
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from support import require

from npuci.engine.slots import Slots
from npuci.errors import InfrastructureError
from npuci.execute.cache.store import Store
from npuci.execute.logs import excerpt
from npuci.placeholders import fill_command

ROOT = Path(__file__).parents[3]


def test_any_word_survives_any_quoting():
    chance = random.Random(0)
    templates = ["{op}", '"{op}"', "'{op}'", """"it's"'"'\\"{op}""", "'\\'{op}", '"a #b"{op}']
    prefixes = ["", "", "", 'it\'s""', "\\", "a #b"]
    for _ in range(40):
        word = "".join(chance.choices("a算 '\"\\$`(){};#*\n", k=chance.randint(1, 8)))
        command = fill_command("# don't\nprintf '%s\\0' " + " ".join(templates), {"op": [word]})
        printed = subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=True).stdout
        assert printed.split("\0")[:-1] == [prefix + word for prefix in prefixes]


def test_the_shells_own_braces_are_left_alone():
    assert fill_command("${op} {{op}} { a; } {a,b} {op}", {"op": ["x"]}) == "${op} {op} { a; } {a,b} x"


def test_slots_go_by_rank_and_survive_cancellation():
    async def scenario():
        slots, order = Slots(1), []

        async def use(rank):
            async with slots.hold(rank):
                order.append(rank)
                await asyncio.sleep(0.001)

        tasks = [asyncio.create_task(use(rank)) for rank in (9, 5, 1, 3, 2)]
        await asyncio.sleep(0)
        tasks[2].cancel()
        await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), 30)
        return order

    assert asyncio.run(scenario()) == [9, 2, 3, 5]


@pytest.mark.parametrize("path", ["../a", "/etc/a", "a/../../b", "", "a//b"])
def test_a_manifest_cannot_leave_the_workspace(tmp_path, path):
    store = Store(tmp_path)
    with pytest.raises(InfrastructureError, match="outside the workspace"):
        store.manifest(store.put(json.dumps({path: [store.put(b""), False]}).encode()))


def test_the_excerpt_starts_at_the_compilers_error():
    log = "-- error: none so far\n" + "noise\n" * 50 + "a.asc:7:3: error: no 'Abs'\n  7 | Abs(x)\n" + "noise\n" * 50
    assert excerpt(log).splitlines()[:2] == ["a.asc:7:3: error: no 'Abs'", "  7 | Abs(x)"]


def test_the_wheel_holds_every_source_file(tmp_path):
    wheel = next(iter(WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])))
    files = (path for path in (ROOT / "src").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    assert {str(path.relative_to(ROOT / "src")) for path in files} <= set(zipfile.ZipFile(wheel).namelist())


def test_a_plain_run_imports_no_heavy_library(repo):
    run = repo.npuci("ci", env={"PYTHONPROFILEIMPORTTIME": "1"}).expect(0)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "invoke" in imported
    assert imported & {"torch", "temporalio", "docker", "requests", "numpy"} == set()


def test_a_short_fault_campaign_finds_no_false_green():
    require("unshare")
    command = [sys.executable, "-m", "benchmarks", "faults", "--runs", "8", "--seed", "1"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.endswith("8 runs, 0 problems\n"), done.stdout + done.stderr
