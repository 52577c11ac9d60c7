"""The virtual-clock benchmark, against results that can be worked out by hand."""

from dataclasses import replace

import pytest

from benchmarks.virtual import J3R180, MANY_TENANTS, Setup, main, measure
from benchmarks.virtual_array import Workload
from cardhive.controller.scheduler import Policy

SMALL = Setup(cards=4, large_cards=8, seconds=3)


def test_one_card_with_one_request_makes_warm_calls() -> None:
    result = Setup(cards=1).run(Workload(outstanding_per_card=1))
    assert result.per_second == pytest.approx(1000 / 92, rel=0.01)
    assert result.verifications.p50_ms == pytest.approx(92, rel=0.01)
    assert (result.utilisation, result.slot_hits) == pytest.approx((1, 1))


def test_an_open_loop_keeps_its_rate() -> None:
    """One card at half load idles half the time, and so serves half its arrivals at once."""
    setup = Setup(cards=1, seconds=1000)
    result = setup.run(Workload(per_second=500 / 92), policy=Policy(max_batch=1))
    assert result.utilisation == pytest.approx(0.5, abs=0.02)
    assert 92 < result.verifications.p50_ms < 105


def test_the_seed_decides_the_result() -> None:
    first, again, other = (replace(SMALL, seed=seed).run(MANY_TENANTS) for seed in (1, 1, 2))
    assert first.verifications == again.verifications != other.verifications


def test_affinity_and_batching_each_bring_throughput() -> None:
    report = measure(replace(SMALL, cards=12))
    rates = {name: result.per_second for name, result in report.policies.items()}
    assert rates["neither"] < min(rates["affinity"], rates["batching"])
    assert rates["both"] > max(rates["affinity"], rates["batching"])


def test_the_command_takes_card_times(capsys) -> None:
    small = ["--cards", "2", "--large-cards", "3", "--seconds", "3"]
    main([*small, "--card", "100", "400", "500", "1", "1", "1000"])
    assert "≤ 3000" in capsys.readouterr().out


@pytest.mark.parametrize("flag", ["--cards", "--slots", "--seconds"])
def test_the_command_refuses_an_empty_array(flag, capsys) -> None:
    with pytest.raises(SystemExit, match="2"):
        main([flag, "0"])
    assert "needs" in capsys.readouterr().err


def test_a_negative_cost_is_refused() -> None:
    with pytest.raises(ValueError, match="negative"):
        replace(J3R180, apdu_ms=-1)
