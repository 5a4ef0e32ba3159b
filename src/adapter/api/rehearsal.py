"""Takes one request as far as the engine's door, on an empty store, and says what became of it."""

import asyncio
import dataclasses
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec

from adapter.api.keyring import Grant
from adapter.api.services import Site
from adapter.config.rules import RuleSettings
from adapter.engines.agent import Agent
from adapter.model.errors import ApiError, ConfigError
from adapter.model.ids import new_id
from adapter.model.request import Caller, TurnRequest
from adapter.model.transcript import FileRef
from adapter.rules.policy import Policy
from adapter.store.database import Database
from adapter.turns.gate import Draft
from adapter.turns.plan import Plan, plan
from adapter.turns.prepare import check_abilities, draft_of, prepare
from adapter.wire.bases import STATEFUL
from adapter.wire.body import decode_object, typed
from adapter.wire.create import read_request


def rehearse(
    site: Site, path: Path, key: str | None, agent: str | None, header_lines: list[str], claims: str | None
) -> str:
    body, headers = _read(path, site), _headers(header_lines)
    key = _choose("--key", key, site.keyring.by_name)
    agents, model = site.keyring.by_name[key].agents, body.get("model")
    agent = _choose("--agent", agent or next((name for name in agents if name == model), None), agents)
    fired: list[str] = []

    def witness(draft: Draft, rule: RuleSettings, error: str) -> None:
        outcome = f"cannot be evaluated: {error}" if error else rule.action
        fired.append(f"  {rule.name}: {outcome}{' (audit only)' if rule.mode == 'audit' else ''}")

    if isinstance(site.gate, Policy):
        site = dataclasses.replace(site, gate=dataclasses.replace(site.gate, witness=witness))
    try:
        request = _request(site, body, headers, _grant(site, key, headers, claims), agent)
        sent = _for_the_engine(site, request, site.agents[agent])
        outcome = f"The engine would get:\n{msgspec.json.format(msgspec.json.encode(sent).decode())}"
    except ApiError as error:
        outcome = f"Refused with {error.status} {error.code}: {error.message}"
    return "\n".join(["Rules that fire:" if fired else "No rule fires.", *fired, outcome])


def _read(path: Path, site: Site) -> dict[str, Any]:
    try:
        return decode_object(path.read_bytes(), site.config.limits.json_depth)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    except ApiError as error:
        raise ConfigError(f"{path}: {error.message}") from None


def _headers(lines: list[str]) -> dict[str, str]:
    """As the server would read them."""
    headers: dict[str, list[str]] = {}
    for line in lines:
        name, colon, value = line.partition(":")
        if not (colon and name.strip()):
            raise ConfigError(f"--header: write {line!r} as 'NAME: VALUE'")
        headers.setdefault(name.strip().lower(), []).append(value.strip().encode().decode("latin-1"))
    return {name: ", ".join(values) for name, values in headers.items()}


def _choose(flag: str, given: str | None, names: Collection[str]) -> str:
    if given is None and len(names) == 1:
        return next(iter(names))
    if given is None or given not in names:
        raise ConfigError(f"{flag} must be one of: {', '.join(sorted(names))}")
    return given


def _grant(site: Site, key: str, headers: dict[str, str], claims: str | None) -> Grant:
    takes_tokens = any(settings.jwt for settings in site.config.keys if settings.name == key)
    if takes_tokens != (claims is not None):
        needs = "takes JWTs, so give the token's claims" if takes_tokens else "takes no JWTs"
        raise ConfigError(f"--claims: the key {key!r} {needs}")
    try:
        return site.keyring.assume(key, headers, msgspec.json.decode(claims or "{}", type=dict))
    except msgspec.DecodeError as error:
        raise ConfigError(f"--claims must be a JSON object: {error}") from None


def _request(
    site: Site, body: dict[str, Any], headers: dict[str, str], grant: Grant, agent: str
) -> TurnRequest:
    run_id = headers.get("x-workflow-run-id")
    user = grant.user or typed(body.get("user"), str, "user") or (f"wf:{run_id}" if run_id else None)
    caller = Caller(grant.key, user, frozenset([agent]), grant.locked_vars, grant.claims)
    chat = "messages" in body and "input" not in body
    return read_request(
        body, headers, request_id=new_id(), caller=caller, base=STATEFUL, config=site.config, chat=chat
    )


def _for_the_engine(site: Site, request: TurnRequest, agent: Agent) -> dict[str, Any]:
    check_abilities(request, agent)
    planned = asyncio.run(_plan(site, request, agent))
    draft = draft_of(request, agent, planned)
    site.gate.police(draft)
    turn, abilities = prepare(draft, planned, "").turn, agent.engine.abilities
    return {
        "key": turn.key,
        "user": turn.user,
        "prompt": turn.prompt,
        "history": [
            {"role": said.role, "text": said.text, "attachments": _files(said.files)}
            for said in draft.history
        ],
        "instructions": turn.instructions,
        "vars": turn.vars if abilities.vars else {},
        "extra_fields": turn.extra_fields if abilities.extra_fields else {},
        "attachments": _files(draft.attachments),
    }


async def _plan(site: Site, request: TurnRequest, agent: Agent) -> Plan:
    with tempfile.TemporaryDirectory() as folder:
        db = Database(f"sqlite:///{folder}/empty.db")
        await db.open(serving=False)
        try:
            planned = await db.read(plan, request, agent, site.gate)
        except ApiError as error:
            if error.status == 404:
                raise ConfigError(
                    f"--request is tried on an empty store; leave out `{error.param}`"
                ) from None
            raise
        finally:
            await db.close()
    assert isinstance(planned, Plan)
    return planned


def _files(refs: tuple[FileRef, ...]) -> list[dict[str, Any]]:
    return [{"name": file.filename, "media_type": file.media_type, "size": file.size} for file in refs]
