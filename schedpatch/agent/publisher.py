"""Publish the node's config and revisions, for those who have only a kubeconfig."""

from schedpatch.agent.log import AgentLog
from schedpatch.cluster.errors import ApiError
from schedpatch.model import Finding, Refused
from schedpatch.operations.remote import record
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring


class Publisher:
    def __init__(self, session: Session, log: AgentLog) -> None:
        self._session, self._log = session, log
        self._version: object = None
        self._encoded = ""

    def publish(self, wiring: Wiring) -> bool:
        """Publish the record if it has changed. Return False if that is worth trying again."""
        session = self._session
        try:
            if (version := record.version_of(session, wiring)) != self._version:
                self._encoded, self._version = record.encode(record.of_node(session, wiring)), version
            with session.api(wiring.node) as api:
                api.publish_record(session.name_of(wiring.node), self._encoded)
        except (ApiError, Refused) as error:
            message = f"cannot publish the node's config and revisions: {error}"
            self._log.findings([Finding("warning", "unpublished", message)])
            return isinstance(error, Refused) or error.status == 403
        return True
