"""Makes Prometheus's families of series from plain mappings."""

import functools
from collections.abc import Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily


def _family(kind: Any, name: str, meaning: str, values: Mapping[Any, Any], *labels: str) -> Any:
    """`values` are by their labels, or by their one label. Another thread may be adding to them."""
    family = kind(f"adapter_{name}", meaning, labels=labels)
    for names, value in dict(values).items():
        family.add_metric([names] if isinstance(names, str) else list(map(str, names)), float(value))
    return family


gauge, total = (functools.partial(_family, kind) for kind in (GaugeMetricFamily, CounterMetricFamily))
