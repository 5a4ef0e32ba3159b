"""Forgets the sign-ins of a secret that has left the config, so that putting it back revives none."""

import asyncio
import hashlib

from adapter.config.settings import Config
from adapter.store.console import sign_ins
from adapter.store.database import Database


async def tag(key: str, secret_digest: bytes) -> str:
    """Names a key's secret in the store. It is slow, as whoever reads the store could test guesses."""
    hashed = await asyncio.to_thread(hashlib.scrypt, secret_digest, salt=key.encode(), n=1 << 14, r=8, p=1)
    return hashed.hex()


async def end_revoked_sign_ins(db: Database, config: Config) -> None:
    if in_use := await db.peek(sign_ins.secret_tags):
        console_keys = (key for key in config.keys if key.opens_console)
        current = {await tag(key.name, secret) for key in console_keys for secret in key.digests}
        if revoked := in_use - current:
            await db.write(sign_ins.remove_tagged, revoked)
