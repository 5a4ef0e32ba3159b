"""The errors for a credential that is not let in. Each also says what the log may know of it."""

from datetime import UTC, datetime
from typing import Literal

from adapter.model.errors import ApiError
from adapter.model.spending import DAY_SECONDS

Reason = Literal["missing", "wrong", "token", "expired", "role"]


class KeyRefused(ApiError):
    reason: Reason
    key: str | None = None
    secret_id: str | None = None
    detail: str | None = None
    """Our own words, never a part of the credential."""


def unknown(*, is_missing: bool) -> KeyRefused:
    message = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
    refusal = KeyRefused(401, "invalid_api_key", message, headers={"www-authenticate": "Bearer"})
    refusal.reason = "missing" if is_missing else "wrong"
    return refusal


def bad_token(cause: str, detail: str | None = None) -> KeyRefused:
    """`detail` stands in the log for a cause that could quote the token."""
    headers = {"www-authenticate": 'Bearer error="invalid_token"'}
    message = f"The token is not accepted: {cause}. Get a new one."
    refusal = KeyRefused(401, "invalid_api_key", message, headers=headers)
    refusal.reason, refusal.detail = "token", detail or cause
    return refusal


def expired(key: str, secret_id: str | None, at: float) -> KeyRefused:
    message = f"The key expired at {moment(at)}. Ask whoever runs this server to renew it."
    headers = {"www-authenticate": 'Bearer error="invalid_token"'}
    refusal = KeyRefused(401, "key_expired", message, headers=headers)
    refusal.reason, refusal.key, refusal.secret_id = "expired", key, secret_id
    return refusal


def wrong_role(key: str, secret_id: str | None, message: str, code: str = "role_not_allowed") -> KeyRefused:
    refusal = KeyRefused(403, code, message)
    refusal.reason, refusal.key, refusal.secret_id = "role", key, secret_id
    return refusal


def moment(at: float) -> str:
    """Writes a time. Midnight is the end of the day before, since that day is what the config names."""
    if at > 0 and at % DAY_SECONDS == 0:
        return f"the end of {datetime.fromtimestamp(at - 1, UTC).date()} UTC"
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC"
