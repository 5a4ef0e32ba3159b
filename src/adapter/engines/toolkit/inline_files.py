"""Files as engines send them."""

import base64

from adapter.config.agent import AgentSettings
from adapter.engines.errors import EngineError
from adapter.model.events import MadeFile


def made_file(
    settings: AgentSettings, filename: str | None, media_type: str | None, encoded: str
) -> MadeFile:
    """Decodes base64 in either alphabet, bare or in a data URL. A file that is not shown is only named."""
    if encoded.startswith("data:"):
        head, _, encoded = encoded.partition(",")
        media_type = media_type or head.removeprefix("data:").partition(";")[0]
    bare = "".join(encoded.split()) if "files" in settings.show else ""
    try:
        data = base64.b64decode(bare + "=" * (-len(bare) % 4), altchars="-_", validate=True)
    except ValueError as error:
        raise EngineError(f"the file {(filename or '')[:200]} is not in base64: {error}") from None
    return MadeFile(filename or "", media_type or "", data)
