"""Which cards a job may get: npuci's own share, the right chip, one ring, and one die of an A3 card."""

from contextlib import ExitStack, suppress

import pytest
from hardware_steps import Steps

from npuci.config.pool import CardSettings
from npuci.errors import InfrastructureError
from npuci.execute.cards.leases import Leases
from npuci.execute.cards.ledger import Ledger
from npuci.execute.cards.survey import survey
from npuci.execute.specs import Control

SHOW = 'echo "sees $ASCEND_RT_VISIBLE_DEVICES."'
A2, A3 = "ascend910b", "ascend910_93"


def lease(soc=A2, count=1, **settings):
    return Leases("lab", CardSettings(**{"wait": 0.01} | settings)).lease("add", soc, (), Control(), count)


def all_that_can_be_leased(soc=A2, count=1):
    """The logical ids of each lease, taken one after the other and held."""
    leased = []
    with ExitStack() as held, suppress(InfrastructureError):
        while True:
            leased.append(held.enter_context(lease(soc, count)).card.logical_ids)
    return leased


@pytest.mark.parametrize(
    ("variable", "value", "cards"),
    [
        ("ASCEND_RT_VISIBLE_DEVICES", "2,3", [6, 7]),
        ("ASCEND_RT_VISIBLE_DEVICES", "1, 2", [5]),
        ("ASCEND_VISIBLE_DEVICES", "7,5", [5, 7]),
        ("ASCEND_VISIBLE_DEVICES", "5-6", [5, 6]),
        ("ASCEND_VISIBLE_DEVICES", "Ascend910-6", [6]),
        ("ASCEND_VISIBLE_DEVICES", "", [4, 5, 6, 7]),
    ],
)
def test_npuci_keeps_to_the_cards_that_it_was_given(make_host, monkeypatch, variable, value, cards):
    make_host(cards=[4, 5, 6, 7])
    monkeypatch.setenv(variable, value)
    assert [card.id for card in survey(CardSettings())] == cards
    assert all_that_can_be_leased() == [(card - 4,) for card in cards]


def test_steps_with_and_without_a_card_stay_in_the_share_and_an_empty_one_is_named(make_host, monkeypatch, tmp_path):
    make_host(cards=4)
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "2,3")
    steps = Steps.on(tmp_path)
    assert (steps.log(steps.test(SHOW)), steps.log(steps.build(SHOW), "build")) == ("sees 2.\n", "sees 2,3.\n")
    with pytest.raises(InfrastructureError, match="ASCEND_RT_VISIBLE_DEVICES='2,3'"), lease(ids=[0]):
        pass


@pytest.mark.parametrize("name", ["910B", "910A", "910ProB", "910PremiumA", "Ascend990"])
def test_a_first_generation_or_unknown_chip_is_no_a2_unless_the_pool_says_so(host, name):
    host.name = name
    host.update()
    for soc in (A2, A3, "ascend990"):
        with pytest.raises(InfrastructureError, match=rf"no card for {soc}.*\({name}\)"), lease(soc):
            pass
    with lease(chips=[name]) as leased:
        assert leased.place.chip == name


@pytest.mark.parametrize(
    ("name", "soc"), [("910B1", A2), ("910B2C", A2), ("910B4-1", "Ascend910B4"), ("910ProB", "ascend910")]
)
def test_a_known_chip_suits_its_soc(host, name, soc):
    host.name = name
    host.update()
    with lease(soc) as leased:
        assert leased.place.chip == name


def test_a_job_stays_in_one_ring_of_a_16_card_host(make_host):
    make_host(cards=16)
    assert all_that_can_be_leased(count=3) == [(0, 1, 2), (3, 4, 5), (8, 9, 10), (11, 12, 13)]
    assert all_that_can_be_leased(count=16) == [tuple(range(16))]
    with pytest.raises(InfrastructureError, match="has 2 in one ring"), lease(count=3, ids=[6, 7, 8, 9]):
        pass
    Ledger().quarantine(0, "broken")
    assert all_that_can_be_leased(count=8) == [tuple(range(8, 16))]
    Ledger().quarantine(8, "broken")
    with pytest.raises(InfrastructureError, match="not in one ring"), lease(count=8):
        pass


def test_a_job_of_one_card_takes_one_die_of_an_a3_and_a_larger_one_whole_cards(make_host, tmp_path):
    host = make_host(cards=3, chip="a3")
    assert Steps.on(tmp_path, soc=A3).pool.device.slots == 6
    with lease(A3) as first, lease(A3) as second:
        assert (first.place.card, second.place.card) == ("0", "0")
        assert first.place.runner != second.place.runner
        assert all_that_can_be_leased(A3, 2) == [(2, 3, 4, 5)]
    with lease(A3, 2):
        assert all_that_can_be_leased(A3) == [(4,), (5,)]
    host.processes[0] = 4242  # on its second die
    host.update()
    assert all_that_can_be_leased(A3) == [(0,), (2,), (3,), (4,), (5,)]


def test_the_job_on_the_other_die_is_not_blamed_for_a_lack_of_memory(make_host, tmp_path):
    host = make_host(cards=1, chip="a3")
    host.processes[0] = 4242
    host.update()
    assert Steps.on(tmp_path, soc=A3, cards={"probe": "true"}).test("echo NPU out of memory; exit 1").status == "failed"


def test_jobs_that_run_side_by_side_have_ports_of_their_own(make_host, tmp_path):
    make_host(cards=4)
    steps = Steps.on(tmp_path)
    show = "echo $HCCL_IF_BASE_PORT $MASTER_PORT"

    def ports():
        base, meeting = map(int, steps.log(steps.test(show, cards=2)).split())
        assert meeting not in range(base, base + 32)
        return {*range(base, base + 32), meeting}

    alone = ports()
    with lease(count=2):
        assert not alone & ports()
    assert not alone & {*range(60000, 60032), 29500}
    chosen = Steps.on(tmp_path, env={"HCCL_IF_BASE_PORT": "50000"})
    assert chosen.log(chosen.test(show)).startswith("50000 ")
