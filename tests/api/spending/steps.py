"""What the tests of spending have in common."""

import json
from decimal import Decimal

from tests.api.removing.steps import command
from tests.support.engine import DONE, text

PRICE = {"input": 2.5, "cached": 0.25, "output": 10, "turn": 0.001}


def reporting(read, written, cached=0):
    usage = {"type": "usage", "input_tokens": read, "output_tokens": written, "cached_tokens": cached}
    return text("Done."), usage, DONE


def exact(body):
    return json.loads(body, parse_float=Decimal)


def own_totals(http):
    return exact(http.get("/spending").raise_for_status().text)


def usage(adapter, *flags):
    done = command(adapter, "usage", *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout


def report(adapter, by, *flags):
    return exact(usage(adapter, "--by", by, "--format", "json", *flags))
