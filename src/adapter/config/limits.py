"""`[limits]`: how large and how slow one request or turn may be."""

from adapter.config.base import Count, Seconds, Table

MIB = 1 << 20
LONGEST_SOCKET_SECONDS = 24 * 3600


class Limits(Table, frozen=True, kw_only=True):
    header_bytes: Count = 64 * 1024
    body_bytes: Count = 128 * MIB
    text_bytes: Count = 16 * MIB
    json_depth: Count = 64
    input_items: Count = 10_000
    vars_bytes: Count = 64 * 1024
    schema_bytes: Count = MIB
    attachments: Count = 16
    attachment_bytes: Count = 25 * MIB
    turn_attachment_bytes: Count | None = None
    system_bytes: Count = 16 * MIB
    upstream_event_bytes: Count = 16 * MIB
    output_bytes: Count = 64 * MIB
    in_flight_bytes: Count = 1024 * MIB
    key_in_flight_bytes: Count | None = None
    header_seconds: Seconds = 30
    body_seconds: Seconds = 60
    reader_seconds: Seconds = 300
    # Above the 60 s after which most load balancers drop an idle connection, so that they close it first.
    idle_seconds: Seconds = 75
    connect_seconds: Seconds = 5
    silence_seconds: Seconds = 300
    turn_seconds: Seconds = 3600
    socket_seconds: Seconds = 3600

    @property
    def memory_bounds(self) -> tuple[int, int, int]:
        """The bounds of the process and of one key, and the ceiling of one history or one connector.

        The ceiling has room for the longest turn, at the four bytes that Python may take for a character.
        """
        of_key = self.key_in_flight_bytes or self.in_flight_bytes // 2
        longest_turn = min(self.text_bytes, self.body_bytes) + self.output_bytes
        return self.in_flight_bytes, of_key, max(min(of_key, self.in_flight_bytes) // 2, 4 * longest_turn)

    @property
    def turn_files(self) -> int:
        """The bound on one turn's files. Unless it is set, it gives way to the other limits."""
        allowed = self.attachments * self.attachment_bytes + self.body_bytes
        return self.turn_attachment_bytes or max(1024 * MIB, allowed)

    def __post_init__(self) -> None:
        if self.json_depth > 500:
            raise ValueError("`json_depth` can be at most 500")
        if self.socket_seconds > LONGEST_SOCKET_SECONDS:
            raise ValueError(f"`socket_seconds` can be at most {LONGEST_SOCKET_SECONDS}")
