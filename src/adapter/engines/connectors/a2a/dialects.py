"""How each version of the protocol spells a request."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from adapter.engines.toolkit.loose_json import Json
from adapter.engines.transport.body import Base64
from adapter.model.turn import Attachment

LARGEST_EXACT = 2**53


class Dialect(ABC):
    headers: Mapping[str, str]
    send: str
    stream: str
    get: str
    cancel: str
    from_user: Json
    waiting: Json
    """The configuration of a call that returns when the task has ended or paused."""
    hasty: Json
    """The configuration of a call that returns early if it safely can, so that the task can be cancelled."""

    @abstractmethod
    def text(self, text: str) -> Json: ...

    @abstractmethod
    def data(self, value: Json) -> Json: ...

    @abstractmethod
    def file(self, file: Attachment) -> Json: ...

    def outgoing(self, value: Any) -> Any:
        """Free-form JSON as it must be sent to arrive unharmed."""
        return value

    def incoming(self, value: Any) -> Any:
        """Free-form JSON as the agent meant it."""
        return value


class _Version1(Dialect):
    """Free-form JSON travels as protobuf values, in which every number is a float."""

    headers = {"a2a-version": "1.0"}
    send, stream, get, cancel = "SendMessage", "SendStreamingMessage", "GetTask", "CancelTask"
    from_user = {"role": "ROLE_USER"}
    waiting = {}
    hasty = {"returnImmediately": True}

    def text(self, text: str) -> Json:
        return {"text": text}

    def data(self, value: Json) -> Json:
        return {"data": self.outgoing(value)}

    def file(self, file: Attachment) -> Json:
        return {"raw": Base64(file), "mediaType": file.media_type, "filename": file.filename}

    def outgoing(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.outgoing(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.outgoing(inner) for inner in value]
        return str(value) if isinstance(value, int) and abs(value) > LARGEST_EXACT else value

    def incoming(self, value: Any) -> Any:
        if isinstance(value, dict):  # sorted, since the order changes from one copy to the next
            return {key: self.incoming(value[key]) for key in sorted(value)}
        if isinstance(value, list):
            return [self.incoming(inner) for inner in value]
        whole = isinstance(value, float) and value.is_integer() and abs(value) <= LARGEST_EXACT
        return int(value) if whole else value


class _Version03(Dialect):
    headers = {}
    send, stream, get, cancel = "message/send", "message/stream", "tasks/get", "tasks/cancel"
    from_user = {"kind": "message", "role": "user"}
    # When an agent raises with nobody waiting, the 0.3 SDK leaves its task `working` for ever.
    waiting = hasty = {"blocking": True}

    def text(self, text: str) -> Json:
        return {"kind": "text", "text": text}

    def data(self, value: Json) -> Json:
        return {"kind": "data", "data": value}

    def file(self, file: Attachment) -> Json:
        content = {"bytes": Base64(file), "mimeType": file.media_type, "name": file.filename}
        return {"kind": "file", "file": content}


V1 = _Version1()
V0_3 = _Version03()
