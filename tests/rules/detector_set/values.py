"""Made-up values, some to be found and some to be left alone. None is taken from a person."""

import re
import string
import uuid
from datetime import datetime, timedelta

import phonenumbers
from stdnum import ean, iban, isbn, luhn, numdb

# The numbers that the brands and payment providers publish for tests.
TEST_CARDS = (
    *("4111111111111111", "4242424242424242", "4012888888881881", "4000056655665556", "4222222222222"),
    *("5555555555554444", "5105105105105100", "5200828282828210", "2223003122003222", "2221000000000009"),
    *("378282246310005", "371449635398431", "378734493671000", "343434343434343"),
    *("6011111111111117", "6011000990139424", "6445644564456445", "6555900000604105"),
    *("30569309025904", "38520000023237", "36227206271667", "3056930009020004"),
    *("3530111333300000", "3566002020360505", "6200000000000005", "6205500000000000004"),
    *("6759649826438453", "6799990100000000019", "5019717010103742", "5610591081018250"),
    *("6062826786276634", "5066991111111118", "2200000000000004", "8171999927660000"),
)
_ISSUERS = [("4", 16), ("4", 19), ("51", 16), ("55", 16), ("2720", 16), ("34", 15), ("37", 15), ("36", 14)]
_ISSUERS += [("6011", 16), ("65", 16), ("3528", 16), ("62", 16), ("62", 19), ("67", 18), ("2202", 16)]
_FULL_WIDTH = str.maketrans(string.digits, "０１２３４５６７８９")


def filled(random, form):
    """Puts a digit for each #, one from 2 to 9 for each %, and a capital for each ?."""
    choices = {"#": string.digits, "%": "23456789", "?": string.ascii_uppercase}
    return "".join(random.choice(choices.get(mark, mark)) for mark in form)


def in_fours(text, gap=" "):
    return gap.join(re.findall(".{1,4}", text))


def written_card(random, number):
    gap = random.choice(["", "", " ", " ", " ", "-", ".", "\u00a0", "\u2009", "\u2011", " - "])
    if len(number) in (14, 15) and random.random() < 0.8:
        return gap.join([number[:4], number[4:10], number[10:]])
    return in_fours(number, gap).translate(_FULL_WIDTH if random.random() < 0.05 else {})


def card(random):
    prefix, length = random.choice(_ISSUERS)
    body = filled(random, prefix.ljust(length - 1, "#"))
    return written_card(random, body + luhn.calc_check_digit(body))


def registry_ibans(random):
    """Gives one IBAN for each format in the registry."""
    marks = {"n": "#", "a": "?", "c": "####?"}
    for _, country, _, properties, _ in numdb.get("iban").prefixes:
        fields = re.findall(r"(\d+)!(\w)", properties["bban"])
        form = "".join(random.choice(marks[kind]) for count, kind in fields for _ in range(int(count)))
        account = filled(random, form)
        yield written_iban(random, country + iban.calc_check_digits(f"{country}00{account}") + account)


def written_iban(random, number):
    text = in_fours(number, random.choice(["", "", " ", " ", " ", "-", "\u00a0"]))
    return text.lower() if random.random() < 0.2 else text


def email(random):
    names = ["ana", "j.doe", "o'neill", "zoë", "josé.núñez", "first_last", "Sam-Lee", "x", "4711", "иван"]
    hosts = ["example.com", "mail.example.org", "a-b.example.co.uk", "bücher.example", "EXAMPLE.NET"]
    return f"{random.choice(names)}{random.choice(['', '', '+shop', '1987'])}@{random.choice(hosts)}"


def example_phones(regions, style):
    """Gives libphonenumber's example of a fixed line and of a mobile in each region."""
    for region in regions:
        for kind in (phonenumbers.PhoneNumberType.FIXED_LINE, phonenumbers.PhoneNumberType.MOBILE):
            if number := phonenumbers.example_number_for_type(region, kind):
                yield phonenumbers.format_number(number, style)


def harmless(random):
    """Gives one value of each kind that must come through, with what a writer would call it."""
    moment = datetime(2020, 1, 1) + timedelta(seconds=random.randrange(300_000_000))
    later = moment + timedelta(days=random.randrange(1, 30), minutes=random.randrange(600))
    usps, book, article = (filled(random, form) for form in ("9400" + "#" * 18, "#" * 9, "%" + "#" * 11))
    forms = {
        "tracking number": ["1Z???#?#03########", "%###########", "%### #### ####", "%" + "#" * 14],
        "waybill": ["%#########", "JD0146" + "#" * 14, "00340434" + "#" * 12, "??#########GB"],
        "order number": ["11#-#######-#######", "40#-#######-#######", "ORD-2027-00####", "1000#####"],
        "invoice number": ["INV-2027-####", "2027/00####", "RE-######-##", "0000######", "2027-####-###"],
        "version": ["%.##.#", "10.0.1####.####", "1##.0.####.1##", "react@1#.#.#", "@types/node@2#.#.#"],
        "price": ["$%,###,###.##", "%.###.###,## €", "% ### ### ### kr", "%######.##", "+%#,###.##"],
        "value": ["0.4" + "#" * 15, "%#.#######", "-1##.#######", "+%#.######", "%.########e-0%"],
        "handle": ["@user_####", "@ana.b"],
    }
    for label, options in forms.items():
        yield from ((label, filled(random, form)) for form in options)
    yield from (("tracking number", text) for text in (usps, in_fours(usps)))
    for style in ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d-%m-%y", "%Y%m%d", "%H:%M", "%Y-%m-%d %H:%M:%S"):
        yield "date", moment.strftime(style)
        yield "period", f"{moment:{style}} - {later:{style}}"
    seconds = int((moment - datetime(1970, 1, 1)).total_seconds())
    yield from (("time", text) for text in (f"{seconds}", f"{seconds}123", f"{moment.isoformat()}+01:00"))
    yield "ISBN", isbn.format(f"978{book}{ean.calc_check_digit('978' + book)}")
    yield "ISBN", isbn.format(isbn.to_isbn10(f"978{book}{ean.calc_check_digit('978' + book)}"))
    yield "EAN", article + ean.calc_check_digit(article)
    yield "id", str(uuid.UUID(bytes=random.randbytes(16), version=4))
    yield from (("hash", random.randbytes(size).hex()) for size in (20, 32))
    yield "address", ".".join(str(random.randrange(256)) for _ in range(4))
