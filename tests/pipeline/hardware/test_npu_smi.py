import random

import pytest
from support import captured
from support.cards import DRIVER, FakeHost
from support.repo import is_running

from npuci.config.pool import CardSettings, Pool
from npuci.errors import InfrastructureError
from npuci.execute.cards import driver
from npuci.execute.cards.inventory import Ids, parse_health, parse_info, parse_map
from npuci.execute.cards.smi import Smi
from npuci.execute.cards.survey import survey
from npuci.execute.local_pool import effective_pool

FALLS_BACK = Pool(device="ascend", fallback="emulator")

# File -> driver, family, each card's devices, the free cards, and the memory in use on the last chip.
RIGHT = {
    "910b2c-23.0.2-busy": ("23.0.2.1", "Atlas A2", {0: (0,), 1: (1,)}, [], 20687),
    "910b3-26.1.1-idle": ("26.1.1", "Atlas A2", {n: (n,) for n in range(4)}, [0, 1, 2, 3], 3412),
    "a3-25.2.0-one-die-busy": ("25.2.0", "Atlas A3", {0: (0, 1), 1: (2, 3)}, [0], 10568),
    "a3-25.3.rc1-16-dies-half-busy": (
        *("25.3.rc1.2", "Atlas A3", {n: (2 * n, 2 * n + 1) for n in range(8)}, [4, 5, 6, 7], 2890),
    ),
    "950pr-25.7.rc1-idle": ("25.7.rc1.6", "Ascend 950", {0: (0,)}, [0], 5242),
    "950dt-idle-no-banner": (DRIVER, "Ascend 950", {n: (n,) for n in range(8)}, list(range(8)), 4856),
    "310p3-25.0.rc1-busy": ("25.0.rc1.1", "Ascend 310P", {6: (0, 1)}, [], 8322),
    "310b4-23.0.0-alarm": ("23.0.0", "Ascend 310B", {0: (0,)}, [], 3628),
    "vendor-doc-23.0.5-warning": ("23.0.5", "", {0: (0,), 7: (7,)}, [7], 0),
    "vendor-doc-23.0.rc3-all-busy": ("23.0.rc2.3", "", {n: (n,) for n in range(8)}, [], 30710),
}


def sample(name):
    return (captured("npu-smi") / f"{name}.txt").read_text()


@pytest.mark.parametrize("name", RIGHT)
def test_captured_output(host, name):
    host.prints(sample(name))
    inventory, states = Smi().fresh(), survey(CardSettings())
    last = inventory.cards[-1]
    devices, free = {card.id: card.devices for card in states}, [card.id for card in states if card.free]
    assert (inventory.driver, driver.family(last.name).name, devices, free, last.chips[-1].used) == RIGHT[name]
    assert parse_info(sample(name).replace("\n", "\r\n")) == parse_info(sample(name))


def test_captured_processes_belong_to_their_chips():
    def processes(name):
        chips = (chip for card in parse_info(sample(name)).cards for chip in card.chips)
        return {chip.physical_id: chip.processes for chip in chips if chip.processes}

    assert processes("a3-25.2.0-one-die-busy") == {3: ("990711 python",)}
    assert processes("310p3-25.0.rc1-busy") == {1: ("293029 python3.11",)}
    assert processes("a3-25.3.rc1-16-dies-half-busy")[7] == ("166924",)


def test_captured_maps_and_alarms():
    assert parse_map(sample("map-910a")) == {(n, 0): Ids(None, n) for n in range(8)}
    assert parse_map(sample("map-910b3-mcu")) == {(0, 0): Ids(None, 0)}
    assert parse_map(sample("map-950pr")) == {(0, 0): Ids(0, None), (1, 0): Ids(1, None)}
    assert parse_health(sample("health-ok")) == []
    codes, *messages = parse_health(sample("health-alarm"))
    assert (codes, len(messages)) == ("A4025021 8C03A000 8C084E00", 3)


@pytest.mark.parametrize("name", ["error-8005", "error-8020"])
def test_captured_errors_are_not_an_empty_inventory(host, name):
    host.prints(sample(name))
    with pytest.raises(InfrastructureError, match=f"ret is -{name[-4:]}.*docker ps"):
        Smi().fresh()


@pytest.mark.parametrize("seed", range(30))
def test_any_host_is_read_back(tmp_path, seed):
    dice = random.Random(seed)
    ids = sorted(dice.sample(range(16), dice.randint(1, 8)))
    host = FakeHost(tmp_path / "host", ids, dice.choice(["a2", "a3", "950"]))
    host.health = {card: dice.choice(["OK", "Warning", "Alarm", "Critical", "UNKNOWN"]) for card in ids}
    host.processes = {card: dice.randint(2, 10**6) for card in ids if dice.random() < 0.5}
    cards = parse_info(host.table()).cards
    assert {card.id: card.health for card in cards} == host.health
    assert {card.id for card in cards if card.user(6 << 30)} == set(host.processes)
    assert [chip.logical_id for card in cards for chip in card.chips] == list(range(len(ids) * host.dies))


def test_the_map_overrides_the_order_of_the_table(host):
    (host.root / "map.txt").write_text(
        "NPU ID  Chip ID  Chip Logic ID  Chip Name\n0 0 1 Ascend 910B3\n1 0 0 Ascend 910B3\n"
    )
    host.runs(f'if [ "$2" = -m ]; then cat {host.root}/map.txt; else cat {host.root}/info.txt; fi')
    assert [card.chips[0].logical_id for card in Smi().fresh().cards] == [1, 0]


def test_a_table_cut_inside_a_chip_is_refused(host):
    table = host.table()
    with pytest.raises(ValueError, match="cut short"):
        parse_info(table[: table.rindex("0000:01")])


def test_20_an_npu_smi_that_never_returns_is_ended_and_asked_once(host, monkeypatch):
    monkeypatch.setattr("npuci.execute.cards.smi.TIMEOUT", 1)
    host.runs(f"echo $$ >> {host.root}/pids; exec sleep 600")
    smi = Smi()
    for _ in range(3):
        with pytest.raises(InfrastructureError, match="did not answer within 1 s"):
            smi.fresh()
    (pid,) = (host.root / "pids").read_text().split()
    assert not is_running(pid)


def test_the_fallback_needs_a_host_with_no_card_at_all(make_host, monkeypatch):
    host = make_host(cards=0)
    assert effective_pool(FALLS_BACK).device == "emulator"
    for script in ("echo broken; exit 1", "exec sleep 600"):
        host.runs(script)
        monkeypatch.setattr("npuci.execute.cards.smi.TIMEOUT", 0.1)
        assert effective_pool(FALLS_BACK).device == "ascend"
    host.smi.unlink()
    assert effective_pool(FALLS_BACK).device == "emulator"
    (host.root / "dev/davinci3").touch()
    assert effective_pool(FALLS_BACK).device == "ascend"
