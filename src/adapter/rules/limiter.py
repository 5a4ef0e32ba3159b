"""Limits on keys, end users and agents. Tokens and bytes come from the store; the rest is counted here."""

import math
from dataclasses import dataclass

import structlog

from adapter.config.keys import Quota
from adapter.config.settings import Config
from adapter.model.errors import ApiError
from adapter.model.request import Caller
from adapter.model.transcript import FileRef
from adapter.rules.meters import MINUTE, Meters, Owner
from adapter.store.database import Database
from adapter.store.queries import files, quotas
from adapter.store.queries.usage import DAY_SECONDS, day_of
from adapter.turns.gate import Admission, Allowance, Draft

log = structlog.get_logger()
Quotas = list[tuple[Owner, Quota]]


@dataclass(frozen=True, slots=True)
class Standing:
    """How much is left of one limit."""

    setting: str
    holder: Owner | str
    unit: str
    limit: int
    left: int
    reset_seconds: float

    @property
    def headers(self) -> dict[str, str]:
        return {
            f"x-ratelimit-limit-{self.unit}": str(self.limit),
            f"x-ratelimit-remaining-{self.unit}": str(max(self.left, 0)),
            f"x-ratelimit-reset-{self.unit}": _duration(self.reset_seconds),
        }


class Limiter:
    def __init__(self, config: Config, db: Database, meters: Meters) -> None:
        self._keys = {key.name: key for key in config.keys}
        self._db = db
        self._meters = meters

    async def admit(self, draft: Draft) -> Admission:
        request, meters = draft.request, self._meters
        owned = self._quotas(request.caller.key, request.caller.bucket)
        at_once = _at_once(owned)
        if most := draft.agent.settings.turns_at_once:
            at_once[draft.agent.name] = most
        self._check_counts(owned, at_once)  # a flood is turned away before it costs a read
        tokens = await self._check_tokens(owned)
        arriving = _inline_sizes(draft) if request.inline_files else {}
        if arriving:
            await self._check_storage(owned, sum(arriving.values()))
        # Nothing is awaited from here on, so two requests cannot both take the last place.
        self._check_counts(owned, at_once)
        requests = self._count_request(owned)
        meters.running.update(at_once.keys())
        whose = Owner(request.caller.key, request.caller.bucket)
        for file_id, size in arriving.items():
            meters.arriving[file_id] = (whose, size)
        headers: dict[str, str] = {}
        for standings in filter(None, (requests, tokens)):
            headers |= min(standings, key=lambda standing: standing.left).headers

        async def admit_made_file(file: FileRef) -> None:
            await self._check_storage(owned, file.size)
            arriving[file.id] = file.size
            meters.arriving[file.id] = (whose, file.size)

        def release() -> None:
            meters.end_turn(at_once)
            for file_id in arriving:
                del meters.arriving[file_id]

        return Admission(release, headers, admit_made_file)

    def screen(self, key: str, user: str | None) -> None:
        owned = self._quotas(key, user)
        self._check_counts(owned, _at_once(owned))

    async def begin_file(self, key: str, user: str | None, file_id: str, least: int) -> Allowance:
        owned = self._quotas(key, user)
        self._check_counts(owned, {})
        space = await self._check_storage(owned, least)
        return _OpenUpload(self._meters, Owner(key, user), file_id, space) if space else Allowance()

    async def admit_file(self, caller: Caller, file_id: str, size: int) -> None:
        owned = self._quotas(caller.key, caller.bucket)
        await self._check_storage(owned, size, file_id)
        if file_id in self._meters.arriving:  # the form may have named its user after the file
            self._meters.arriving[file_id] = (Owner(caller.key, caller.bucket), size)
        self._check_counts(owned, {})
        self._count_request(owned)

    def _quotas(self, name: str, user: str | None) -> Quotas:
        """Only the key's own, while the user is not known."""
        key = self._keys.get(name)  # a reload may have removed it since the request came
        levels = {user: key.user_limits, None: key.limits} if key else {}
        return [(Owner(name, whose), quota) for whose, quota in levels.items() if quota]

    def _check_counts(self, owned: Quotas, at_once: dict[Owner | str, int]) -> None:
        for owner, quota in owned:
            if (most := quota.requests_per_minute) and len(ends := self._meters.requests(owner)) >= most:
                raise _refusal(self._requests(owner, most), ends[-most] - self._meters.clock())
        for holder, most in at_once.items():
            if self._meters.running[holder] >= most:
                raise _refusal(Standing("turns_at_once", holder, "requests", most, 0, 1), 1)

    def _count_request(self, owned: Quotas) -> list[Standing]:
        standings = []
        for owner, quota in owned:
            if quota.requests_per_minute:
                self._meters.count_request(owner)
                standings.append(self._requests(owner, quota.requests_per_minute))
        return standings

    def _requests(self, owner: Owner, most: int) -> Standing:
        ends = self._meters.requests(owner)
        reset = ends[-1] - self._meters.clock() if ends else 0
        return Standing("requests_per_minute", owner, "requests", most, most - len(ends), reset)

    async def _check_tokens(self, owned: Quotas) -> list[Standing]:
        standings, now = [], self._meters.clock()
        for owner, quota in owned:
            if most := quota.tokens_per_day:
                spent = await self._db.peek(quotas.spent_tokens, owner.key, owner.user, day_of(now))
                standing = Standing("tokens_per_day", owner, "tokens", most, most - spent, -now % DAY_SECONDS)
                if standing.left <= 0:
                    raise _refusal(standing, standing.reset_seconds, "It starts again at 00:00 UTC.")
                standings.append(standing)
        return standings

    async def _check_storage(self, owned: Quotas, size: int, own_id: str = "") -> "list[_Space]":
        limited = [(owner, quota.stored_file_bytes) for owner, quota in owned if quota.stored_file_bytes]
        space: list[_Space] = []
        if not limited:
            return space
        async with self._meters.storage_locks[limited[0][0].key]:
            # An upload that was admitted has its write queued.
            await self._db.caught_up()
            for owner, most in limited:
                arriving = self._meters.arriving_for(owner)
                stored = await self._db.read(quotas.stored_bytes, owner.key, owner.user, arriving)
                space.append(_Space(owner, most, most - stored))
                space[-1].check(size, arriving, own_id)
        return space


@dataclass(frozen=True, slots=True)
class _Space:
    """What an owner's stored files leave of its `stored_file_bytes`."""

    owner: Owner
    most: int
    free: int

    def check(self, size: int, arriving: dict[str, int], own_id: str) -> None:
        left = self.free - sum(arriving.values()) + arriving.get(own_id, 0)
        if size > left:
            advice = (
                f"This request has {size} bytes of files or more. Delete files or responses to make room."
            )
            standing = Standing("stored_file_bytes", self.owner, "bytes", self.most, left, MINUTE)
            raise _refusal(standing, MINUTE, advice)


@dataclass(frozen=True)
class _OpenUpload(Allowance):
    meters: Meters
    whose: Owner
    file_id: str
    space: list[_Space]

    def arrived(self, size: int) -> None:
        for space in self.space:
            space.check(size, self.meters.arriving_for(space.owner), self.file_id)
        self.meters.arriving[self.file_id] = (self.whose, size)

    def release(self) -> None:
        self.meters.arriving.pop(self.file_id, None)


def _at_once(owned: Quotas) -> dict[Owner | str, int]:
    return {who: quota.turns_at_once for who, quota in owned if quota.turns_at_once}


def _inline_sizes(draft: Draft) -> dict[str, int]:
    """Of the files that this turn will store. Those of a resent history are stored already."""
    refs = [*files.refs(draft.history).values(), *draft.attachments]
    return {ref.id: ref.size for ref in refs if ref.id in draft.request.inline_files}


def _refusal(standing: Standing, retry_seconds: float, advice: str = "") -> ApiError:
    """`advice` is for a limit that a short wait will not lift."""
    holder, seconds = standing.holder, max(1, math.ceil(retry_seconds))
    if isinstance(holder, str):
        whose, named = "agent", {"agent": holder}
    else:
        whose, named = "key" if holder.user is None else "user", {"key": holder.key}
    log.info("limit_reached", limit=standing.setting, per=whose, **named)
    headers = standing.headers | {"retry-after": str(seconds)}
    message = f"This {whose}'s limit `{standing.setting}` of {standing.limit} is reached."
    if advice:
        return ApiError(
            429, "insufficient_quota", f"{message} {advice}", None, headers | {"x-should-retry": "false"}
        )
    return ApiError(429, "rate_limit_exceeded", f"{message} Try again in {seconds} s.", None, headers)


def _duration(seconds: float) -> str:
    """As OpenAI writes one: 1s, 6m0s, 2h5m0s."""
    minutes, rest = divmod(max(0, math.ceil(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes}m{rest}s" if hours else f"{minutes}m{rest}s" if minutes else f"{rest}s"
