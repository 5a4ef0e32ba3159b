"""The scripts of the OpenAI-style server, for the agents that speak its protocol."""

import runpy
from pathlib import Path

script = runpy.run_path(Path(__file__).parents[1] / "openai-style/agent.py")["script"]
USAGE = {
    "input_tokens": 11,
    "input_tokens_details": {"cached_tokens": 0},
    "output_tokens": 7,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 18,
}
