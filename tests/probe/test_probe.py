"""`adapter probe`, against engines on real sockets."""

import json
import re
import shlex
import sys

import pytest

from adapter.cli import main
from tests.engines.conformance.target import AGENTS
from tests.support.manual import snippets
from tests.support.processes import ROOT, Process, free_port, wait_until

GUIDE = (ROOT / "docs/mapping-guide.md").read_text()
CONFIG, FIRST_MAPPING, FULL_MAPPING, APPROVAL = snippets("docs/mapping-guide.md", "toml")
CHECKS = ("reached", "text", "end", "session", "usage", "cancel")
ALL_OK = dict.fromkeys(CHECKS, "ok") | {"approval": "n/a", "memory": "n/a"}


def started(agent, tmp_path_factory):
    port = free_port()
    return Process([sys.executable, AGENTS / agent, port], port, tmp_path_factory.mktemp("engine") / "log")


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    with started("mapped/agent.py", tmp_path_factory) as running:
        yield running


@pytest.fixture
def probe(made_up, tmp_path, monkeypatch, capsys):
    """Runs the guide's config, and gives (the exit status, each check's verdict, all that was printed)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ADAPTER_KEY", "change-me")
    monkeypatch.setenv("COLUMNS", "600")

    def probe(*options, mapping=FULL_MAPPING, url=made_up.url, config=CONFIG, more=""):
        (tmp_path / "adapter.toml").write_text(config.replace("http://127.0.0.1:9000", url) + more)
        (tmp_path / "support.toml").write_text(mapping)
        status = main(["probe", "--config", "adapter.toml", "support", *options])
        printed = "".join(capsys.readouterr())
        return status, verdicts(printed), printed

    return probe


def verdicts(printed):
    return {name: verdict for verdict, name in re.findall(r"^(ok|miss|n/a) +(\w+)", printed, re.MULTILINE)}


def nowhere():
    return f"http://127.0.0.1:{free_port()}"


def test_the_guides_first_mapping_shows_what_the_guide_says(probe):
    status, found, printed = probe(mapping=FIRST_MAPPING)
    assert (status, found) == (1, verdicts(GUIDE.partition("## 3.")[0]) | {"memory": "n/a"})
    assert re.search(r'progress: {"percent": 50} +unmatched', printed)
    assert re.search(r'piece: {"say": "Ada."} +rules\[0\] +text "Ada."', printed)
    assert "<user>My name is Ada." in printed


def test_the_guides_commands_record_and_then_need_no_engine(probe):
    record, replay = (
        shlex.split(line) for line in re.findall(r"^adapter probe .* (--re.*)", GUIDE, re.MULTILINE)
    )
    assert probe(*record)[:2] == (0, ALL_OK)
    assert probe(*replay, url=nowhere())[:2] == (0, ALL_OK | {"recorded": "ok"})


def refunds(engine):
    return re.findall("refund: (.*)", engine.output())


def test_the_guides_approval_is_refused_unless_the_operator_approves(probe, made_up):
    pause = shlex.split(re.search(r"^adapter probe .* (--pause.*)", GUIDE, re.MULTILINE)[1])
    mapping, before, went_on = FULL_MAPPING + APPROVAL, refunds(made_up), ALL_OK | {"approval": "ok"}

    status, found, printed = probe(*pause, mapping=mapping)
    assert (status, found, refunds(made_up)) == (0, went_on, [*before, "withheld"])
    assert re.search("^ok +approval +(.*)", GUIDE, re.MULTILINE)[1] in printed

    status, found, printed = probe(*pause, "--approve", "--record=r.json", mapping=mapping)
    assert (status, found, refunds(made_up)) == (0, went_on, [*before, "withheld", "made"])
    assert "Turn 5 (approves)" in printed
    assert probe("--replay=r.json", mapping=mapping, url=nowhere())[:2] == (0, went_on | {"recorded": "ok"})
    renamed = mapping.replace('"item.action"', '"item.ticket"')
    assert probe("--replay=r.json", mapping=renamed, url=nowhere())[1]["recorded"] == "miss"


def test_the_probe_deletes_the_session_of_each_of_its_threads(probe, made_up):
    printed = probe("--pause=Refund it", mapping=FULL_MAPPING + APPROVAL)[2]
    chats = set(re.findall(r'opened: {"chat": "(.*?)"', printed))
    assert len(chats) == 2 and chats <= set(re.findall("forgotten: (.*)", made_up.output()))


def test_approve_does_not_reach_a_pause_that_another_prompt_brings_about(probe, made_up):
    before = refunds(made_up)
    probe("--prompt=Refund it", "--prompt=yes", "--pause=hi", "--approve", mapping=FULL_MAPPING + APPROVAL)
    assert refunds(made_up) == [*before, "withheld"]


@pytest.mark.parametrize("option", ["--pause=Refund it", "--prompt=Refund it"])
def test_a_mapping_that_cannot_say_no_is_not_answered(probe, made_up, option):
    before, always = refunds(made_up), APPROVAL.replace(".filter(given, given.approve == true)", "")
    status, found, printed = probe(option, mapping=FULL_MAPPING + always)
    assert (status, found["approval"], refunds(made_up)) == (1, "miss", before)
    assert "a refusal would be sent as an approval is" in printed


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("'confirm'", "'confirmed'", "a rule with `pause`"),
        ("/decide", "/choose", "refund was approved, and then: "),
        ('"/runs/{{ previous.run }}/decide"', '"/ask"\nbody.question = "Refund it"', "asked the same again"),
        ("'piece'", "'piece' && event.say != 'Refunded.'", "nothing came of it"),
    ],
)
def test_an_approval_that_does_not_go_on_is_a_miss(probe, right, wrong, said):
    mapping = (FULL_MAPPING + APPROVAL).replace(right, wrong)
    status, found, printed = probe("--pause=Refund it", "--approve", mapping=mapping)
    assert (status, found["approval"]) == (1, "miss") and said in printed


def test_a_replay_notices_a_changed_result_until_it_is_accepted(probe):
    probe("--record=r.json")
    doubled = FULL_MAPPING.replace('text = "event.say"', 'text = "event.say + event.say"')
    offline = {"mapping": doubled, "url": nowhere()}

    status, found, printed = probe("--replay=r.json", **offline)

    assert (status, found["recorded"]) == (1, "miss") and 'in place of text "Hello, Ada."' in printed
    assert probe("--replay=r.json", "--record=r.json", **offline)[0] == 0
    assert probe("--replay=r.json", **offline)[0] == 0


def test_a_broken_mapping_can_be_mended_on_its_own_recording(probe):
    assert probe("--record=r.json", mapping=FULL_MAPPING.replace("event.say", "event.wrong"))[0] == 1
    assert probe("--replay=r.json", url=nowhere())[1].items() >= {"text": "ok", "end": "ok"}.items()


def test_a_replay_refuses_a_request_that_was_not_recorded(probe):
    probe("--record=r.json")
    status, found, printed = probe("--replay=r.json", mapping=FULL_MAPPING.replace("/stop", "/halt"))
    assert (status, found["cancel"]) == (1, "miss") and "the recording has no reply to POST /runs/" in printed


@pytest.mark.parametrize(
    ("right", "wrong", "check", "hint"),
    [
        ('url = "/ask"', 'url = "/asks"', "reached", "Check the method and the URL"),
        ('url = "/ask"', 'url = "/{{ vars.path }}"', "reached", "--vars"),
        ("{{ prompt }}", "{{ prompt.size() }}", "text", "Put `prompt` in [request]"),
        ("'piece'", "'token'", "text", "`text`, `text_so_far` or `final_text`"),
        ("'closed'\"", "'over'\"", "end", "[[at_close]]"),
        ('body."chat?"', 'body."conversation?"', "session", "but the engine named"),
        ('"event.chat"', '"event.run"', "session", "was sent back and refused"),
        ("{{ session_id }}", "{{ session_id == 'x' ? 'y' : '' }}", "session", "not sent back"),
        ("event.cost.", "event.price.", "usage", "a rule with `usage`"),
        ("/stop", "/halt", "cancel", "HTTP 404"),
        ('"event.run"', '"event.job"', "cancel", "each value that [cancel] reads"),
    ],
)
def test_a_miss_has_a_hint(probe, right, wrong, check, hint):
    status, found, printed = probe(mapping=FULL_MAPPING.replace(right, wrong))
    assert (status, found[check]) == (1, "miss") and hint in printed


def test_an_engine_that_is_down_or_fails(probe):
    status, found, printed = probe(url=nowhere())
    assert (status, found["reached"], found["text"]) == (1, "miss", "n/a") and "is running" in printed
    status, found, printed = probe("--prompt=fail")
    assert (status, found["end"]) == (1, "miss") and "the model is overloaded" in printed


def test_checks_that_do_not_apply_can_be_skipped(probe):
    status, found, printed = probe(
        "--skip=usage", "--skip=cancel", mapping=FIRST_MAPPING, more="stateless = true"
    )
    assert (status, found) == (0, ALL_OK | dict.fromkeys(["session", "usage", "cancel"], "n/a"))
    assert "Turn 3" not in printed


@pytest.mark.parametrize("name", ["jobs", "polled"])
def test_a_job_with_a_file_is_cancelled_recorded_and_replayed(probe, made_up, tmp_path, name):
    mapping = (ROOT / f"config/mappings/{name}.toml").read_text()
    (tmp_path / "note.txt").write_text("kiwi")
    prompts, stopped = (
        ["--prompt=hi", "--prompt=tool", "--prompt=slow 60"],
        made_up.output().count("cancelled"),
    )

    status, found, printed = probe(*prompts, "--file=note.txt", "--record=r.json", mapping=mapping)

    assert (status, found) == (0, ALL_OK | {"memory": "ok"}) and "kiwi" in printed
    wait_until(lambda: made_up.output().count("cancelled") > stopped)
    assert probe("--replay=r.json", "--file=note.txt", mapping=mapping, url=nowhere())[0] == 0


def test_a_turn_that_takes_too_long_is_stopped(probe, made_up):
    mapping, stopped = (ROOT / "config/mappings/jobs.toml").read_text(), made_up.output().count("cancelled")
    status, found, printed = probe("--prompt=slow 60", "--timeout=2", mapping=mapping)
    assert (status, found["end"]) == (1, "miss") and "raise --timeout" in printed
    wait_until(lambda: made_up.output().count("cancelled") > stopped)


def test_a_connector_that_is_no_mapping_is_probed_too(probe, tmp_path_factory):
    config = CONFIG.replace('"mapped"', '"workflow"').replace('mapping_file = "support.toml"', "")
    with started("workflow/agent.py", tmp_path_factory) as engine:
        prompts = ["--prompt=pause", "--prompt=no", "--prompt=slow 60"]
        status, found, printed = probe(*prompts, "--record=r.json", config=config, url=f"{engine.url}/run")
        wait_until(lambda: "slow: cancelled" in engine.output())
    assert (status, found) == (
        0,
        ALL_OK | {"cancel": "n/a", "approval": "ok", "memory": "ok"},
    ) and "not refunded: no" in printed
    assert probe("--replay=r.json", config=config, url=f"{nowhere()}/run")[0] == 0


def test_no_secret_is_printed_or_recorded(probe, tmp_path, monkeypatch):
    monkeypatch.setenv("TENANT", "from-the-environment")
    more = 'headers.authorization = "Bearer in-a-header"\nvars.tenant = ["${TENANT}", "in-a-header"]'
    mapping = (ROOT / "config/mappings/jobs.toml").read_text()
    options = ["--skip=cancel", "--record=r.json", "--vars", '{"signing_key": "on-the-command-line"}']

    status, _, printed = probe(*options, mapping=mapping, more=more)

    assert status == 0
    for text in (printed, (tmp_path / "r.json").read_text()):
        assert "[hidden]" in text
        assert not re.search("from-the-environment|in-a-header|on-the-command-line", text)
    assert probe("--skip=cancel", "--replay=r.json", mapping=mapping, more=more)[0] == 0


def test_an_engines_text_is_neither_markup_nor_a_control_sequence(probe, tmp_path):
    probe("--record=r.json")
    file = tmp_path / "r.json"
    file.write_text(
        file.read_text().replace("percent", json.dumps("[/red]\x1b[2J")[1:-1]).replace("progress", "p")
    )
    printed = probe("--replay=r.json")[2]
    assert "\x1b" not in printed and r"[/red]\x1b[2J" in printed


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--replay=none.json"], "none.json: cannot be read"),
        (["--replay=adapter.toml"], "is not a recording"),
        (["--record=no/folder.json"], "cannot be written"),
        (["--record=support.toml"], "is not a recording, so it is not overwritten"),
        (["--file=adapter.toml"], "takes no files"),
        (["--prompt=x"] * 4, "three turns"),
        (["--approve"], "--approve: it approves the pause of --pause"),
        (["--pause=x", "--replay=r.json"], "a replay has its own prompts"),
    ],
)
def test_a_bad_option_is_named(probe, options, said):
    status, _, printed = probe(*options)
    assert status == 1 and said in printed


def test_a_structured_result_alone_is_an_answer(probe):
    status, found, printed = probe(mapping=FULL_MAPPING.replace('text = "event.say"', 'data = "event"'))
    assert (status, found) == (0, ALL_OK)
    assert 'data {"say":"Ada."}' in printed


def test_a_file_alone_is_an_answer_and_its_bytes_are_neither_shown_nor_recorded(probe, tmp_path):
    rule = """file = { name = "'a.png'", ref = "'logo'" }"""
    mapping = FULL_MAPPING.replace('text = "event.say"', rule) + '[download]\nurl = "/pictures/{{ ref }}"\n'
    given = {"mapping": mapping, "more": 'show = ["files"]\n'}
    status, found, printed = probe("--record=r.json", **given)
    assert (status, found) == (0, ALL_OK)
    assert re.search('text +file filename="a.png" media_type="image/png" bytes=10', printed)
    assert "pixels" not in printed + (tmp_path / "r.json").read_text()
    assert probe("--replay=r.json", url=nowhere(), **given)[:2] == (0, ALL_OK | {"recorded": "ok"})
