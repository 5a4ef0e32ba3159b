"""The two parts of the test set. They share no sentence, seed or region.

The detectors were tuned on one, and the other is only counted. To fix a miss that the held-out part
shows is to tune on it, so that part then needs new sentences and a new seed.
"""

import re
from pathlib import Path
from random import Random
from typing import NamedTuple

import phonenumbers
from faker import Faker
from phonenumbers import PhoneNumberFormat

from tests.rules.detector_set import values

PARTS = ("tuning", "held_out")
_MARK = re.compile("«(card|iban|email|phone):(.*?)»", re.DOTALL)

# Sentences around a value. None in "any" says what the value is.
_FRAMES = {
    "tuning": {
        "any": ["{}", "Here it is: {}.", "Use {} and let me know", "| Ana | {} | 3 |", '{{"value": "{}"}}'],
        "more": ["7,Ana,{},2027-01-04", "**{}**", "请使用{}谢谢", "- {}\n- none", "({})"],
        "phone": ["Phone: {}", "Call me at {} after six.", '{{"mobile": "{}"}}', "电话{}，谢谢"],
        "named": ["The {label} is {value}.", "{label}: {value}", "See {value} for details", "{value}"],
    },
    "held_out": {
        "any": ["Sure, it's {}!", "I changed it to {} last week", "<td>{}</td>", "`{}`", "x=[3, '{}']"],
        "more": [
            "Bo;{};EUR;12",
            "新しいのは{}です。",
            "1. {}\n2. unknown",
            "Bitte {} verwenden.",
            "b\t{}\t9",
        ],
        "phone": [
            "Tel. {}",
            "My cell number is {}, thanks",
            "You can reach her on {}.",
            "phone_number={}&a=1",
        ],
        "named": [
            "Your {label}, {value}, is on file",
            "**{label}** {value}",
            "I got {value} back",
            "[{value}]",
        ],
    },
}
_LOCALES = ["en_US", "en_GB", "de_DE", "fr_FR", "es_ES", "it_IT", "nl_NL", "pl_PL", "pt_BR", "ru_RU"]


class Sample(NamedTuple):
    source: str
    text: str
    labels: list[tuple[str, int, int]]  # the detector, and the span that it must cover


def labelled(marked, source=""):
    """Reads a text in which each value to be found stands as «detector:value»."""
    text, labels, position = "", [], 0
    for mark in _MARK.finditer(marked):
        text += marked[position : mark.start()]
        labels.append((mark[1], len(text), len(text) + len(mark[2])))
        text, position = text + mark[2], mark.end()
    return Sample(source, text + marked[position:], labels)


def written(part):
    lines = Path(__file__).with_name(f"{part}.txt").read_text(encoding="utf-8").splitlines()
    return [labelled(line.replace("⏎", "\n"), "written") for line in lines if line]


def samples(part):
    random, frames = Random(part), _FRAMES[part]
    neutral = frames["any"] + frames["more"]
    regions = sorted(phonenumbers.SUPPORTED_REGIONS)[PARTS.index(part) :: 2]
    cards = values.TEST_CARDS[PARTS.index(part) :: 2] * 4

    def framed(name, source, found, choices=neutral):
        return [labelled(random.choice(choices).format(f"«{name}:{value}»"), source) for value in found]

    def phones(style):
        return list(values.example_phones(regions, style))

    international = phones(PhoneNumberFormat.INTERNATIONAL) + phones(PhoneNumberFormat.E164)
    international += [f"00{number[1:]}" for number in phones(PhoneNumberFormat.INTERNATIONAL)]
    found = [
        *written(part),
        *framed("card", "generated", [values.card(random) for _ in range(400)]),
        *framed("card", "published", [values.written_card(random, number) for number in cards]),
        *framed("iban", "registry", [value for _ in range(4) for value in values.registry_ibans(random)]),
        *framed("email", "generated", [values.email(random) for _ in range(300)]),
        *framed("phone", "international", international),
        *framed("phone", "national, cue", phones(PhoneNumberFormat.NATIONAL), frames["phone"]),
        *framed("phone", "national, no cue", phones(PhoneNumberFormat.NATIONAL)),
    ]
    for label, value in (pair for _ in range(40) for pair in values.harmless(random)):
        found.append(Sample("generated", random.choice(frames["named"]).format(label=label, value=value), []))
    for fake in map(Faker, _LOCALES if part == "held_out" else ()):
        fake.seed_instance(1)
        found += framed("card", "Faker", [fake.credit_card_number() for _ in range(20)])
        found += framed("iban", "Faker", [fake.iban() for _ in range(20)])
        found += framed("email", "Faker", [fake.safe_email() for _ in range(20)])
        found += framed("phone", "Faker, cue", [fake.phone_number() for _ in range(20)], frames["phone"])
        found += framed("phone", "Faker, no cue", [fake.phone_number() for _ in range(20)])
    return found
