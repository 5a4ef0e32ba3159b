"""Short names for a key's secrets, for the log.

A name follows from its secret alone, so every replica and every reload gives the same. Any hash that is
long enough to confirm a guess would give a weak secret away, and a slow one would only delay that. So a name
is just long enough to tell one key's secrets apart: one string in 256 has it.
"""

import hashlib
from collections.abc import Iterable

DIGITS = 2


def secret_ids(digests: Iterable[bytes]) -> dict[bytes, str]:
    """The names of one key's secrets. Two that would be the same both get more digits."""
    hashes = {digest: hashlib.sha256(b"secret id " + digest).hexdigest() for digest in digests}
    ids = {}
    for digest, own in hashes.items():
        digits = DIGITS
        while any(other != own and other.startswith(own[:digits]) for other in hashes.values()):
            digits += 1
        ids[digest] = own[:digits]
    return ids
