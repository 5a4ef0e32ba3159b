"""Runs a detector on whole texts, and counts its mistakes."""

from collections import defaultdict

from adapter.expressions import patterns
from adapter.rules.detectors import detector
from adapter.rules.detectors.base import CONTEXT


def spans(name, text):
    """Gives what a detector would redact, in characters of the text."""
    (pattern, find), source = detector(name), text.encode()
    found, byte, character = [], 0, 0
    for match in patterns.compiled(pattern).finditer(source):
        character += len(source[byte : match.start()].decode())
        byte = match.start()
        before = text[max(0, character - CONTEXT) : character]
        found += [(character + start, character + end) for start, end in find(match[0].decode(), before)]
    return found


def misses(name, samples):
    """Gives, by source, whether each value was missed. One character left over makes a miss."""
    missed = defaultdict(list)
    for sample in samples:
        for start, end in (span for label, *span in sample.labels if label == name):
            covered = any(first <= start and end <= last for first, last in spans(name, sample.text))
            missed[sample.source].append(not covered)
    return missed


def false_hits(name, samples):
    """Gives, by source, whether each harmless text would be changed."""
    hit = defaultdict(list)
    for sample in samples:
        if not sample.labels:
            hit[sample.source].append(bool(spans(name, sample.text)))
    return hit
