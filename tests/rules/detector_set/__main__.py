"""Prints the tables of docs/detectors.md: the mistakes, or with `--speed` the times."""

import argparse

from adapter.rules.detectors import NAMES, detector
from tests.rules.detector_set import speed
from tests.rules.detector_set.samples import PARTS, samples
from tests.rules.detector_set.scoring import false_hits, misses


def print_mistakes():
    parts = [samples(part) for part in PARTS]
    for title, count in (("Misses", misses), ("False hits", false_hits)):
        print(f"| Detector | Source | {title}, tuning | {title}, held out |\n|---|---|---|---|")
        for name in NAMES:
            tuning, held_out = (count(name, part) for part in parts)
            for source in held_out:
                results = (part[source] for part in (tuning, held_out))
                cells = (f"{sum(wrong)} of {len(wrong)}" if wrong else "" for wrong in results)
                print(f"| `{name}` | {source} | {' | '.join(cells)} |")
        print()


def print_times():
    print("| Detector | 1 MB of prose | The slowest 1 MB | Which repeats |\n|---|---|---|---|")
    for name in NAMES:
        detector(name)
        prose = speed.seconds(name, speed.PROSE, 10**6)
        slowest, unit = max((speed.seconds(name, unit, 10**6), unit) for unit in speed.UNITS)
        print(f"| `{name}` | {prose * 1000:.0f} ms | {slowest:.1f} s | `{unit}` |")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--speed", action="store_true")
if parser.parse_args().speed:
    print_times()
else:
    print_mistakes()
