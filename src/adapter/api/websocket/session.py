"""An open socket: it takes requests as they come, and answers them one at a time, in order."""

import asyncio
import contextlib
import functools
from dataclasses import dataclass

from websockets.frames import CloseCode

from adapter.api.auth.refusals import KeyRefused
from adapter.api.call import Call, Disconnected, Send
from adapter.api.edge import refusal_for
from adapter.api.routes.bodies import SMALL_BODY_BYTES
from adapter.api.routes.create import create_turn
from adapter.api.websocket.connection import DRAINING, REFUSED
from adapter.api.websocket.message import Sender, SocketCall, SocketChannel
from adapter.api.websocket.unstored import Unstored, previous_not_found
from adapter.model.errors import ApiError
from adapter.model.memory import NoMemory
from adapter.turns.background import until_stored
from adapter.wire.responses.socket import Envelope, SocketFront, Steer, error_message, steer_refusal

MOST_WAITING = 32
_NO_SUCH_RESPONSE = ("response_not_found", "invalid_response_id")


@dataclass(frozen=True, slots=True)
class _Refused:
    """A refusal that waits in line, since a client takes any `error` for the end of the running turn."""

    asked: Envelope
    error: ApiError


@dataclass(frozen=True, slots=True)
class _Closing:
    code: CloseCode
    error: ApiError | None = None


class SocketSession:
    """Serves one socket. Only its reading task is ever cancelled, so no turn is cut off as it starts."""

    def __init__(self, handshake: Call, send: Send) -> None:
        self._handshake = handshake
        self._sender = Sender(send)
        self._waiting: asyncio.Queue[SocketCall | _Refused | _Closing] = asyncio.Queue()
        self._left: asyncio.Future[None] = asyncio.Future()
        self._is_closing = False
        self._unstored = Unstored()
        self._may_have_unstored = False
        self._running: tuple[str, str | None] = ("", None)  # the latest response's id, and its `stream_id`

    async def run(self) -> None:
        services = self._handshake.services
        seconds = services.loaded.config.limits.socket_seconds
        timer = asyncio.get_running_loop().call_later(seconds, self._close, _too_old(seconds))
        reader = asyncio.create_task(self._read())
        try:
            closing = await self._answer_all()
            if closing.error:
                self._count(closing.error.status, closing.error.code)
                await self._sender.say(error_message(closing.error))
            await self._sender.close(closing.code)
        finally:
            timer.cancel()
            reader.cancel()
            while not self._waiting.empty():
                if isinstance(unanswered := self._waiting.get_nowait(), SocketCall):
                    unanswered.close()
            if self._may_have_unstored:
                drop = functools.partial(services.turns.drop_unstored, self._handshake.id)
                services.background.start(until_stored(drop))

    async def _read(self) -> None:
        try:
            while await self._take_next():
                await asyncio.sleep(0)
        except Disconnected:
            pass
        except Exception as error:  # the edge of a request
            self._close(_Closing(CloseCode.INTERNAL_ERROR, refusal_for(error, self._handshake.id)))
            return
        self._left.set_result(None)
        self._close(_Closing(CloseCode.NORMAL_CLOSURE))

    async def _take_next(self) -> bool:
        """Whether the client is still there."""
        message = await self._handshake.receive()
        if message["type"] == DRAINING:
            self._close(_Closing(CloseCode.SERVICE_RESTART))
        elif message["type"] == REFUSED:
            is_full = isinstance(message["error"], NoMemory)
            code = CloseCode.TRY_AGAIN_LATER if is_full else CloseCode.POLICY_VIOLATION
            self._close(_Closing(code, message["error"]))
        elif message["type"] == "websocket.receive" and not self._is_closing:
            await self._take(message["bytes"])
        return bool(message["type"] != "websocket.disconnect")

    async def _take(self, body: bytearray) -> None:
        is_small = len(body) <= SMALL_BODY_BYTES
        asked = Envelope.of(body) if is_small else await asyncio.to_thread(Envelope.of, body)
        call = SocketCall(self._handshake, self._left, asked, body)
        if asked.steer:
            await self._refuse_steer(call, asked.steer)
        elif self._waiting.qsize() >= MOST_WAITING:
            self._close(_too_many())
        else:
            self._waiting.put_nowait(_counted(call))

    async def _refuse_steer(self, call: SocketCall, steer: Steer) -> None:
        """Refuses a steer at once. Its input is counted for as long as the client takes to read it back."""
        if isinstance(refused := _counted(call), _Refused):
            self._close(_Closing(CloseCode.TRY_AGAIN_LATER, refused.error))
            return
        running_id, stream_id = self._running
        with contextlib.closing(call):
            call.count(400, "steering_not_supported")
            is_running = call.envelope.previous_id == running_id
            await self._sender.say(steer_refusal(steer, stream_id if is_running else None))

    def _close(self, closing: _Closing) -> None:
        """What is waiting is answered first. What comes from now on is not."""
        if not self._is_closing:
            self._is_closing = True
            self._waiting.put_nowait(closing)

    async def _answer_all(self) -> _Closing:
        while not self._left.done():
            if closing := await self._answer_next():
                return closing
        raise Disconnected

    async def _answer_next(self) -> _Closing | None:
        call = await self._waiting.get()
        if isinstance(call, _Closing):
            return call
        if isinstance(call, _Refused):
            self._count(call.error.status, call.error.code)
            await self._refuse(call.asked, call.error)
            return None
        try:
            await self._run_turn(call)
        except Disconnected:
            call.count_unfinished()
            raise
        except Exception as error:  # the edge of a request
            refusal = refusal_for(error, call.id)
            call.count(refusal.status, refusal.code)
            if call.started:  # it may be in the middle of a message
                return _Closing(CloseCode.INTERNAL_ERROR)
            await self._refuse(call.envelope, refusal)
            if isinstance(refusal, KeyRefused):  # a socket's credentials cannot be renewed
                return _Closing(CloseCode.POLICY_VIOLATION)
        finally:
            call.close()
        return None

    async def _run_turn(self, call: SocketCall) -> None:
        asked = call.envelope
        await call.authenticate()
        if asked.fault:
            raise asked.fault
        self._unstored.check(asked)
        is_unstored = asked.is_unstored and call.base.takes_notes
        self._may_have_unstored |= is_unstored
        self._running = (call.id, asked.stream_id)
        end = await create_turn(call, SocketFront, SocketChannel(self._sender, asked.stream_id))
        if is_unstored:
            self._unstored.add(call.id, asked)
        if end and end.status == "failed":
            self._unstored.failed(asked)

    def _count(self, status: int, code: str) -> None:
        self._handshake.services.count_reply(status, code, self._handshake.key)

    async def _refuse(self, asked: Envelope, error: ApiError) -> None:
        if error.param == "previous_response_id" and error.code in _NO_SUCH_RESPONSE:
            error = previous_not_found()
        self._unstored.failed(asked)
        await self._sender.say(error_message(error, asked.stream_id))


def _counted(call: SocketCall) -> SocketCall | _Refused:
    try:
        call.reserve(call.declared_size())
    except NoMemory as full:
        call.close()
        return _Refused(call.envelope, full.with_traceback(None))
    return call


def _too_old(seconds: float) -> _Closing:
    message = f"A socket lasts {seconds:g} s. Open a new one."
    return _Closing(CloseCode.GOING_AWAY, ApiError(400, "websocket_connection_limit_reached", message))


def _too_many() -> _Closing:
    message = (
        f"At most {MOST_WAITING} requests can wait on a socket, and none after those was run. "
        "Open more sockets to run turns at once."
    )
    return _Closing(CloseCode.POLICY_VIOLATION, ApiError(429, "websocket_queue_full", message))
