"""The API client's retries."""

import httpx2
import pytest

from schedpatch.cluster import transport
from schedpatch.cluster.errors import ApiAbsent, ApiError
from schedpatch.cluster.view import View
from tests.support.fakes.clock import FakeClock

FOUND = httpx2.Response(200, json={"metadata": {}, "data": {"a": "b"}})


@pytest.fixture
def call(monkeypatch):
    """Reads a ConfigMap from a server that gives these answers, the last for ever, and notes the times."""
    clock = FakeClock()
    monkeypatch.setattr(transport, "time", clock)

    def call(*answers):
        def answer(request):
            call.times.append(clock.now - began)
            if isinstance(each := answers[min(len(call.times), len(answers)) - 1], Exception):
                raise each
            return httpx2.Response(each.status_code, headers=each.headers, content=each.content)

        call.times, began = [], clock.now
        return View(
            httpx2.Client(base_url="http://api.test", transport=httpx2.MockTransport(answer))
        ).configmap("c")

    return call


def busy(status, seconds=None):
    return httpx2.Response(status, headers={"Retry-After": seconds} if seconds else {}, json={"code": status})


def test_it_waits_as_long_as_it_is_told_to(call):
    assert call(busy(429, "7"), busy(503, "2"), FOUND) == {"a": "b"} and call.times == [0, 7, 9]


@pytest.mark.parametrize("failure", [busy(429), busy(500), busy(504, "soon"), httpx2.ReadTimeout("slow")])
def test_a_server_that_stays_busy_is_given_up_on_but_is_not_absent(call, failure):
    assert call(failure, failure, FOUND) == {"a": "b"}

    with pytest.raises(ApiError) as caught:
        call(failure)
    assert caught.type is ApiError and 10 < call.times[-1] <= transport.RETRY_SECONDS


@pytest.mark.parametrize(
    ("failure", "tries"), [(httpx2.ConnectError("refused"), 1), (httpx2.ConnectTimeout(""), 2)]
)
def test_one_that_cannot_be_reached_is_absent_at_once(call, failure, tries):
    with pytest.raises(ApiAbsent):
        call(failure)
    assert len(call.times) == tries


def test_a_refusal_is_not_retried(call):
    with pytest.raises(ApiError):
        call(busy(403))
    assert call.times == [0]
