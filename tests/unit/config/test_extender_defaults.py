"""What an extender gets when the user says nothing of its timeout or its certificate."""

from dataclasses import replace

import pytest

from schedpatch.config import presets, resource
from schedpatch.config.extender_defaults import is_unchecked
from schedpatch.model import Refused
from schedpatch.verify.extenders import timeout_of
from tests.unit.config.support import extender, render

NAMES = [*(each.name for each in presets.catalog()), "mine"]


def by_option(spec, **settings):
    return render(34, replace(extender(spec), settings=settings)).extenders[0]


def by_resource(**fields):
    return render(34, resource.to_patch("mine", {"extender": fields})).extenders[0]


@pytest.mark.parametrize("name", NAMES)
def test_an_ignorable_one_that_hangs_costs_a_pod_at_most_two_seconds(name):
    for each in (
        by_option(f"{name}=http://10.0.0.1"),
        by_option(f"{name}=http://10.0.0.1", ignorable="true"),
    ):
        calls = sum(bool(each.get(verb)) for verb in ("filterVerb", "prioritizeVerb", "bindVerb"))
        assert not each.get("ignorable") or min(calls, 2) * timeout_of(each) < 2


def test_a_required_one_gets_longer_and_a_timeout_that_is_given_stands():
    url = "http://10.0.0.1"
    assert by_resource(url=url)["httpTimeout"] == "900ms"
    assert by_resource(url=url, settings={"ignorable": False})["httpTimeout"] == "15s"
    assert by_resource(url=url, settings={"ignorable": True, "httpTimeout": "9s"})["httpTimeout"] == "9s"


@pytest.mark.parametrize("name", NAMES)
def test_a_certificate_is_checked_unless_the_user_says_otherwise(name):
    assert not is_unchecked(by_option(f"{name}=https://10.0.0.1"))
    assert is_unchecked(by_option(f"{name}=https://10.0.0.1", **{"tlsConfig.insecure": "true"}))


def test_so_is_a_resources():
    service = {"namespace": "acme", "name": "extender"}
    assert not is_unchecked(by_resource(url="https://10.0.0.1"))
    assert not is_unchecked(by_resource(service=service, settings={"enableHTTPS": True}))
    assert is_unchecked(by_resource(preset="hami", settings={"tlsConfig": {"insecure": True}}))
    with pytest.raises(Refused, match="needs the CA of hami"):
        by_resource(preset="hami")
