import os
import subprocess
import sys
from dataclasses import astuple

import pytest

from npuci.evidence.junit import read_junit
from npuci.evidence.precision import accuracies, worst_error
from npuci.evidence.properties import properties_of
from npuci.evidence.timings import timings

TESTS = """
import sys
import types

import pytest

ATTEMPTS = []


def test_wall_clock(npu_benchmark):
    calls = []
    assert npu_benchmark(lambda a, b: calls.append(a) or a + b, 1, b=2) == 3
    assert 11 <= len(calls) <= 35
    assert "numpy" not in sys.modules and "torch" not in sys.modules and "npuci" not in sys.modules


def test_device_events(npu_benchmark, monkeypatch):
    log, clock = [], [0.0]

    class Event:
        def __init__(self, enable_timing):
            assert enable_timing

        def record(self):
            self.at = clock[0]

        def elapsed_time(self, end):
            assert log[-1] == "synchronize"
            return end.at - self.at

    def kernel():
        log.append("launch")
        clock[0] += 50 if log.count("launch") <= 2 else 0.25  # milliseconds

    npu = types.SimpleNamespace(Event=Event, is_available=lambda: True, synchronize=lambda: log.append("synchronize"))
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(npu=npu))
    npu_benchmark(kernel, warmup=2, samples=4, bytes=1e6, flops=5e8)


def test_outputs(npu_precision):
    npu_precision([1.01], [1.0])
    npu_precision([1.0], [1.0])
    npu_precision([1.5], [1.0], name="梯度")


def test_call_overrides_the_repo(npu_precision):
    npu_precision([1.01], [1.0], threshold=1e-3)


@pytest.mark.flaky(reruns=1)
def test_retried(npu_precision):
    ATTEMPTS.append(1)
    npu_precision([9.0 if len(ATTEMPTS) == 1 else 1.0], [1.0])
"""


def run_tests(folder, *args, **env):
    (folder / "test_op.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "--junitxml=out.xml", "-W", "error", *args]
    env = os.environ | {"NPUCI_PRECISION": '{"threshold": {"float32": 0.02}}'} | env
    subprocess.run(command, cwd=folder, env=env, capture_output=True, check=False)
    return {case.name: case for case in read_junit(folder / "out.xml")}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return run_tests(tmp_path_factory.mktemp("op"))


def test_benchmark_needs_no_device_and_says_so(cases):
    assert cases["test_wall_clock"].outcome == "passed", cases["test_wall_clock"].detail
    assert [timing.clock for timing in cases["test_wall_clock"].timings] == ["wall"]


def test_device_samples_leave_out_the_warm_up(cases):
    found = dict(properties_of(cases["test_device_events"]))
    assert found["npu.timing.clock"] == "device"
    assert found["npu.timing.samples_us"] == "250 250 250 250"
    assert (found["npu.timing.gb_per_s"], found["npu.timing.tflop_per_s"]) == ("4", "2")


def test_every_call_is_recorded_also_the_failing_one(cases):
    case = cases["test_outputs"]
    assert [test.removeprefix(case.id) for test in accuracies([case])] == ["", " (#2)", " (梯度)"]
    assert astuple(worst_error([case])) == pytest.approx((0.5, 0.5))
    assert "梯度: float64 [1]" in case.message


def test_a_call_overrides_the_repo(cases):
    assert cases["test_call_overrides_the_repo"].outcome == "failed"


def test_a_retry_drops_the_failed_attempts_figures(cases):
    assert cases["test_retried"].flaky
    assert astuple(worst_error([cases["test_retried"]])) == (0, 0)


def test_emulator_timings_are_labelled(tmp_path):
    found = run_tests(tmp_path, "-k", "device_events", NPUCI_EMULATED="1")
    assert [timing.clock for timing in timings(found.values()).values()] == ["emulator"]
