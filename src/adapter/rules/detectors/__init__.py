"""The built-in detectors of personal data. docs/detectors.md says what each finds and lets through."""

import importlib
from typing import get_args

from adapter.config.rules import DetectorName
from adapter.rules.detectors.base import Detector

NAMES = get_args(DetectorName)


def detector(name: str) -> Detector:
    """Loads one detector, so that a server pays for no library that its rules do not use."""
    if name not in NAMES:
        raise ValueError(f"no detector is called {name!r}; there are {', '.join(NAMES)}")
    loaded: Detector = importlib.import_module(f"{__name__}.{name}").DETECTOR
    return loaded
