"""The listening socket: taking a port, and leaving it without losing a connection."""

import asyncio
import contextlib
import ctypes
import select
import socket
import struct
import sys
import time

from adapter.model.errors import ConfigError

BACKLOG = 8192
VANISHED_CLIENT_SECONDS = 300
HANDSHAKE_SECONDS = 0.05
BACKLOG_SECONDS = 2
_SO_ATTACH_FILTER = 26
# Classic BPF over a TCP header: operation, jump if true, jump if false, operand.
_DROP_SYN = (
    (0x30, 0, 0, 13),  # load the byte of flags
    (0x45, 0, 1, 0x02),  # is SYN set?
    (0x06, 0, 0, 0),  # drop
    (0x06, 0, 0, 0xFFFFFFFF),  # keep
)


def bind(host: str, port: int) -> socket.socket:
    """Takes the port. Connections are refused until the server is ready and listens."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # drops a client that takes no more of what was sent
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, VANISHED_CLIENT_SECONDS * 1000)
        listener.bind(address)
    except OSError as error:
        raise ConfigError(f"cannot listen on {host} port {port}: {error.strerror}") from None
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


async def run_dry(listener: socket.socket) -> None:
    """Lets no more connections begin, and returns once the server has accepted those that have.

    Closing a listener resets what is in its queue. Those clients may have sent a POST, and no proxy sends
    that again. A client whose first packet is ignored repeats it a second later, and is then refused, or
    reaches the next process.
    """
    _ignore_new_connections(listener)
    await asyncio.sleep(HANDSHAKE_SECONDS)
    queue, deadline = select.poll(), time.monotonic() + BACKLOG_SECONDS
    queue.register(listener, select.POLLIN)
    while queue.poll(0) and time.monotonic() < deadline:
        await asyncio.sleep(0)


def _ignore_new_connections(listener: socket.socket) -> None:
    """Only Linux can. Elsewhere a connection that comes in the instant before the close is reset."""
    if sys.platform == "linux":
        program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in _DROP_SYN))
        with contextlib.suppress(OSError):  # a sandbox may forbid filters
            described = struct.pack("HP", len(_DROP_SYN), ctypes.addressof(program))
            listener.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, described)
