"""Sending requests to the API server, and retrying while it is busy."""

import contextlib
import time
from email.utils import parsedate_to_datetime

import httpx2

RETRY_SECONDS = 20
"""How long one call may go on retrying."""
FIRST_DELAY_SECONDS = 0.25
BUSY = (429, 500, 502, 503, 504)
SLOW = (httpx2.ReadTimeout, httpx2.WriteTimeout)
"""The errors of a server that took the connection, and so is there."""


class RetryingTransport(httpx2.BaseTransport):
    """Sends through `client`. Every write that schedpatch makes is safe to send twice."""

    def __init__(self, client: httpx2.Client) -> None:
        self.client, self._skew = client, 0.0

    def server_time(self) -> float:
        """Return the time on the API server's clock, going by its last answer."""
        return time.time() + self._skew

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        deadline, earlier_tries = time.monotonic() + RETRY_SECONDS, 0
        while True:
            delay = FIRST_DELAY_SECONDS * 2**earlier_tries
            try:
                response = self.client.send(request, stream=True)
            except SLOW:
                if time.monotonic() + delay > deadline:
                    raise
            except (httpx2.ConnectTimeout, httpx2.ReadError, httpx2.RemoteProtocolError):
                if earlier_tries:  # Once may be a lost packet or a stale connection.
                    raise
            else:
                with contextlib.suppress(KeyError, ValueError):
                    self._skew = parsedate_to_datetime(response.headers["Date"]).timestamp() - time.time()
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    delay = max(int(asked), FIRST_DELAY_SECONDS)
                if response.status_code not in BUSY or time.monotonic() + delay > deadline:
                    return response
                response.close()
            time.sleep(delay)
            earlier_tries += 1

    def close(self) -> None:
        self.client.close()
