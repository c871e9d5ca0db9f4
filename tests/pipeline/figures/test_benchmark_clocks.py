"""`npu_benchmark` against a simulated card: a stream that runs what it is given in order, while the host goes on."""

import random
import statistics
import sys
import types

import pytest

from npuci_pytest import benchmark, clocks


class Card:
    """Stands in for `torch`. Times are in microseconds, and pass only as the host dispatches or waits."""

    float16 = None
    EVENT = 2  # what an event costs the stream

    def __init__(self):
        self.now = self.idle_at = 0.0
        self.launched_at = 0.0  # when torch_npu's launch thread, which takes `lag` for a call, is done
        self.is_cached = False  # whether L2 holds the timed call's data
        card = self

        class Stream:
            @property
            def npu_stream(self):
                card.now = max(card.now, card.launched_at)

        class Event:
            def __init__(self, enable_timing):
                assert enable_timing

            def record(self):
                card.launch(card.EVENT, dispatch=5)
                self.at = card.idle_at

            def query(self):
                return self.at <= card.now

            def elapsed_time(self, end):
                assert end.query()
                return (end.at - self.at) / 1e3

        self.npu = types.SimpleNamespace(Event=Event, is_available=lambda: True, synchronize=self.synchronize)
        self.npu.current_stream = Stream

    def launch(self, duration, dispatch, lag=0):
        self.now += dispatch
        self.launched_at = max(self.launched_at, self.now) + lag
        self.idle_at = max(self.idle_at, self.launched_at) + duration

    def synchronize(self):
        self.now = max(self.now, self.idle_at)

    def zeros(self, *_, **__):
        return types.SimpleNamespace(max=self.read_much)

    def read_much(self):
        self.is_cached = False
        self.launch(150, dispatch=30)

    def mm(self, *_, out):
        self.launch(500, dispatch=30)


@pytest.fixture
def card(monkeypatch):
    card = Card()
    monkeypatch.setitem(sys.modules, "torch", card)
    monkeypatch.setattr(clocks, "time", types.SimpleNamespace(perf_counter_ns=lambda: card.now * 1e3))
    monkeypatch.delenv("NPUCI_EMULATED", raising=False)
    return card


@pytest.fixture
def measure():
    def measure(call, **options):
        item = types.SimpleNamespace(user_properties=[], stash=pytest.Stash())
        timer = benchmark.Benchmark(item)
        timer(call, **options)
        return dict(item.user_properties)["npu.timing.clock"], timer.samples_us

    return measure


@pytest.mark.parametrize("dispatch", [10, 80, 400, 30_000])
@pytest.mark.parametrize("kernel", [5, 50, 3_000, 100_000])
def test_the_hosts_time_to_dispatch_is_not_counted(card, measure, kernel, dispatch):
    clock, samples = measure(lambda: card.launch(kernel, dispatch))
    assert (clock, statistics.median(samples)) == ("cold", pytest.approx(kernel))
    clock, samples = measure(lambda: card.launch(kernel, dispatch), warm_cache=True)
    calls = clocks.BATCH if kernel + dispatch < 500 else 1
    assert (clock, statistics.median(samples)) == ("queued", pytest.approx(kernel + card.EVENT / calls))


def test_every_timed_call_finds_the_cache_empty_unless_a_warm_one_is_asked_for(card, measure):
    def call():
        card.launch(4 if card.is_cached else 8, dispatch=20)
        card.is_cached = True

    assert measure(call)[1] == pytest.approx([8] * 30)
    assert measure(call, warm_cache=True)[1] == pytest.approx([4.1] * 30)


def test_a_call_that_launches_nothing_still_has_a_positive_time(card, measure):
    assert min(measure(lambda: None)[1]) > 0


BOTH_QUEUES = pytest.mark.parametrize(("warm", "name", "time"), [(False, "cold", 5), (True, "queued", 5.1)])


@BOTH_QUEUES
def test_a_sample_during_which_the_host_stalled_is_taken_again(card, measure, warm, name, time):
    dice = random.Random(1)
    clock, samples = measure(lambda: card.launch(5, dispatch=5_000 if dice.random() < 0.02 else 40), warm_cache=warm)
    assert (clock, max(samples)) == (name, pytest.approx(time))


@BOTH_QUEUES
def test_a_sample_for_which_the_card_waited_on_the_launch_thread_is_not_called_queued(card, measure, warm, name, time):
    dice = random.Random(1)
    clock, samples = measure(
        lambda: card.launch(5, dispatch=10, lag=5_000 if dice.random() < 0.02 else 20), warm_cache=warm
    )
    assert (clock, max(samples)) == (name, pytest.approx(time))
    assert measure(lambda: card.launch(5, dispatch=10, lag=500_000), warm_cache=warm)[0] == "device"


def test_a_function_that_waits_for_the_card_keeps_the_clock_that_includes_the_host(card, measure):
    def call():
        card.launch(5, dispatch=80)
        card.synchronize()

    clock, samples = measure(call)
    assert clock == "device"
    assert min(samples) > 80


def test_a_card_without_room_for_the_matrices_is_still_timed(card, measure):
    def full(*_, **__):
        raise RuntimeError("NPU out of memory")

    card.zeros = full
    assert measure(lambda: card.launch(5, dispatch=80))[0] == "device"


def test_a_failure_shows_what_c_code_printed_in_that_test(one_op):
    tests = """
    import ctypes, os

    printf = ctypes.CDLL(None).printf

    def test_wrong():
        printf(b"tile %d is off\\n", 3)
        assert False

    def test_crash():
        printf(b"about to read %d", 4096)
        os.abort()
    """
    one_op.write({"tests/add/test_add.py": tests})
    run = one_op.npuci("ci").expect(1)
    assert "test_wrong printed:\n  |   tile 3 is off" in run.stdout
    assert "about to read 4096" in (one_op.root / "reports" / run.job["logs"]["test"]).read_text()
