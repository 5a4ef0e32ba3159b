"""A mistake in a mapping stops the start, and names the file, the place and the cause."""

import pytest

from adapter.cli import main

REQUEST = '[request]\nbody.q = "{{ prompt }}"\n'
DONE = "[[at_close]]\ndone = true\n"
BY_REF = '[[rules]]\nfile.ref = "event.id"\n'


@pytest.fixture
def check(tmp_path, capsys):
    def check(mapping, settings='mapping_file = "own.toml"'):
        (tmp_path / "own.toml").write_bytes(mapping.encode())
        agent = f'[agents.a]\nengine = "mapped"\nurl = "http://engine.test"\n{settings}\n'
        (tmp_path / "adapter.toml").write_text(f'[[keys]]\nname = "k"\nsecret = "s"\n{agent}')
        return main(["check", "--config", str(tmp_path / "adapter.toml")]), capsys.readouterr().err

    return check


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ('[[rules]]\nname = "x"\nwhen = "event =="', "rules[0] (x): when: 'event ==' is not valid CEL"),
        ('[[rules]]\n[[rules]]\ntext = "evnt.x"', "rules[1]: text: 'evnt.x' is not valid CEL"),
        ("[[rules]]\nwhen = \"'yes'\"", "must give true or false"),
        ('[[rules]]\ntxt = "event"', "rules[0]: unknown setting `txt`"),
        ('[[rules]]\ntext = "item.x"', "undeclared reference"),
        ('[[rules]]\ntext = "saved.job"', "there is no saved.job"),
        ('[[rules]]\ntext = "params.x"', "there is no params.x"),
        ('[[rules]]\ntext = "{{ event.x }}"', "a rule's values are bare CEL, with no {{ }}"),
        ('[[rules]]\ntool.name = "event.x"', "missing setting `id`"),
        ('[[rules]]\ndone = true\nerror = "event"', "only one of"),
        ('[[at_close]]\ntext = "event"', "at_close[0]: text"),
        ('[[rules]]\nsession = "event.id"', "the session is never sent back"),
        ('[[rules]]\npause = { id = "event.id", name = "event.x" }', "nothing sends the `answer`"),
        ('[upload]\nform.f = "{{ file.content }}"', "nothing reads `files`"),
        ('[upload]\nform.f = "{{ file.bytes }}"', "upload.form: f: there is no file.bytes"),
        ("[follow]\npoll_seconds = 1", "a polled engine ends by a rule"),
        ('[cancel]\nurl = "/{{ user"', "cancel.url: a `{{` has no `}}`"),
        ('[cancel]\nurl = "stop"', "start with /"),
        ('[cancel]\nurl = "{{ vars.url }}"', "write the host out"),
        ('[cancel]\nurl = "http://engine.test{{ user }}/x"', "write the host out"),
        ('headers.host = "x"', "'host' is not a header that a mapping can set"),
        ('headers.x-key = "${ENGINE_KEY}"', "only the config reads ${ENGINE_KEY}"),
        ('framing = "xml"', "request.framing"),
        ("[session]\nlost = 'status == 404'", "session.lost"),
        ('[[rules]]\nfunction_call = { id = "event.id", name = "event.x" }', "nothing sends the `tools`"),
        (
            'body.t = "{{ tools }}"\n[[rules]]\nfunction_call = { id = "event.id", name = "event.x" }',
            "nothing sends the `tool_results`",
        ),
        ('[[rules]]\nfunction_call.id = "event.id"', "missing setting `name`"),
        ('body.f = "{{ format.shema }}"', "there is no format.shema"),
        ('[[rules]]\ncitation.end = "event.n"', "citation: give `url`, `title` or both"),
        ('[[rules]]\ncitation = { url = "event.u", start = "event.n" }', "`start` needs an `end`"),
        ('[[rules]]\nfile.name = "event.n"', "file: give either `base64`, or a `ref`"),
        ('[[rules]]\nfile = { base64 = "event.b", ref = "event.id" }', "give either `base64`, or a `ref`"),
        ('[[rules]]\nfile.url = "event.url"', "unknown setting `"),
        (BY_REF, "there is no [download]"),
        ('[download]\nurl = "/{{ ref }}"', "no rule has `file.ref`"),
        (BY_REF + '[download]\nurl = "/latest"', "nothing names the file"),
        (BY_REF + '[download]\nurl = "{{ ref }}"', "download.url: start with /"),
        (BY_REF + 'save.at = "event.url"\n[download]\nurl = "{{ saved.at }}"', "only from its own route"),
        (BY_REF + '[download]\nurl = "http://files.test/{{ ref }}"', "only from its own route"),
        ("[[rules]", "is not valid TOML"),
    ],
)
def test_a_mistake_is_named(check, more, said):
    status, message = check(f"{REQUEST}{more}\n{DONE}")
    assert status == 1
    assert "agents.a: " in message and "own.toml: " in message and said in message


@pytest.mark.parametrize(
    ("mapping", "settings", "said"),
    [
        (REQUEST, None, "no turn can succeed"),
        ('[request]\nbody.q = "prompt"\n' + DONE, None, "nothing sends the prompt"),
        (REQUEST + DONE, 'mapping_file = "own.toml"\nclient_tools = true', "a rule with `function_call`"),
        (REQUEST + DONE, 'mapping_file = "own.toml"\nomit = ["tools"]', "omit"),
        ("", "", "give either `mapping_file` or a `mapping` table"),
        ("", 'mapping_file = "other.toml"', "other.toml: cannot be read"),
        ("", 'mapping = "own.toml"', "name a file with `mapping_file`"),
        ("", "mapping.rules = []", "mapping: missing setting `request`"),
        (f"params.n = 1\n{REQUEST}{DONE}", 'mapping_file = "own.toml"\nparams.m = 1', "this mapping has n"),
        (f"params.n = 1\n{REQUEST}{DONE}", 'mapping_file = "own.toml"\nparams.n = "1"', "the same type"),
    ],
)
def test_a_mapping_that_cannot_work_is_refused(check, mapping, settings, said):
    status, message = check(mapping) if settings is None else check(mapping, settings)
    assert status == 1 and said in message


def test_a_file_saved_on_windows_loads(check):
    assert check("\ufeff" + (REQUEST + DONE).replace("\n", "\r\n")) == (0, "")
