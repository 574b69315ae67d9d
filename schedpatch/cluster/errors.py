"""How a call to the API server fails."""


class ApiError(Exception):
    """The API server refused, or was still failing after the client's retries."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class ApiAbsent(ApiError):
    """The API server cannot be reached. One that answers, however badly, is not absent."""


class NoCredentials(ApiAbsent):
    """There is nothing to call the API server with, or the user said not to."""
