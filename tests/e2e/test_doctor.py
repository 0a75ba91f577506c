"""`doctor` on this machine."""

import pytest

from helpers import interface
from specctl import host


@pytest.fixture(scope="module")
def diagnosis(make_cli, tmp_path_factory):
    cli = make_cli(tmp_path_factory.mktemp("doctor"))
    document = cli.json("doctor", "--browser", "spidermonkey")
    cli.assert_clean()
    return document


def test_doctor_tries_ssbd_here(diagnosis, ssbd):
    assert diagnosis["ssbd"]["controllable"]
    effect = diagnosis["ssbd"]["effect"]
    assert effect["real"] is (effect["store_load_ratio"] > 1.3 * effect["arithmetic_ratio"])
    assert diagnosis["ssbd"]["seccomp_implies_ssbd"] is host.judge_ssbd().seccomp_implies
    assert all(meter["available"] or meter["reason"] for meter in diagnosis["probes"].values())


def test_doctor_has_every_promised_key(diagnosis):
    assert interface.missing_keys("doctor", diagnosis) == []
