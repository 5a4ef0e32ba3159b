"""A whole mapping, checked and compiled."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from adapter.config.loader import convert
from adapter.engines.base import Abilities
from adapter.engines.mapped import answers, files, offer
from adapter.engines.mapped.call import MappedCall
from adapter.engines.mapped.deleting import Delete
from adapter.engines.mapped.resume import Resume
from adapter.engines.mapped.rule import Condition, MappingRule
from adapter.engines.mapped.rule_index import RuleIndex
from adapter.engines.mapped.schema import DeleteTable, MappingTable, ResumeTable, RuleTable
from adapter.engines.mapped.session_check import SessionCheck
from adapter.expressions.compiler import Compiler, at
from adapter.expressions.language import ExpressionError, Scope
from adapter.expressions.template import keys_beside, template
from adapter.model.errors import ConfigError

_IDS = ("session_id", "response_id", "thread_id", "model", "name", "key", "user", "user_id")
_EVERY_CALL = (*_IDS, "labels", "new_session", "vars", "extra_fields", "params", "saved", "previous")
_CONTENT = ("prompt", "instructions", "history", "files", "answer", "answers", *offer.VARIABLES)
_ON_DELETE = ("name", "key", "user", "user_id", "params")
_AT_CLOSE = ("reply", "saved", "params", "has_text", "tool_names")
_ON_EVENT = (*_AT_CLOSE, "event", "event_name", "event_text")


class Mapping:
    def __init__(self, written: dict[str, Any], agent_url: str, params: dict[str, Any]) -> None:
        table = convert(written, MappingTable, Path())
        rules, at_close = _rule_tables("rules", table.rules), _rule_tables("at_close", table.at_close)
        every_rule = [*rules.values(), *at_close.values()]
        self.params = _params(table.params, params)
        self.nothing_saved = dict.fromkeys(name for rule in every_rule for name in rule.save)
        self._members: dict[str, Collection[str]] = {
            "params": self.params.keys(),
            "saved": self.nothing_saved.keys(),
            "previous": self.nothing_saved.keys(),
            "file": files.MEMBERS,
            "answer": answers.MEMBERS,
            "format": offer.FORMAT_MEMBERS,
            "reply": ("status", "headers"),
        }

        asking, resuming, following = (self._compiler(*_EVERY_CALL, *_CONTENT) for _ in range(3))
        self.request = MappedCall("request", table.request, agent_url, asking)
        self.resumes = [Resume(each, agent_url, resuming) for each in _resume_tables(table)]
        self.follow = MappedCall("follow", table.follow, agent_url, following) if table.follow else None
        sent = asking.read | following.read
        self.sent_with_answers = frozenset(resuming.read | following.read if table.resume else sent)
        """The variables that reach the engine in a turn that answers a pause."""
        uploading, cancelling = self._compiler(*_EVERY_CALL, "file"), self._compiler(*_EVERY_CALL)
        self.upload = MappedCall("upload", table.upload, agent_url, uploading) if table.upload else None
        self.upload_when = Condition("upload.when", table.upload.when if table.upload else None, uploading)
        checking, judging = self._compiler(*_EVERY_CALL, "url"), self._compiler("reply", "event")
        self.check = SessionCheck(table.check, agent_url, checking, judging) if table.check else None
        self.cancel = MappedCall("cancel", table.cancel, agent_url, cancelling) if table.cancel else None
        fetching = self._compiler(*_EVERY_CALL, "ref")
        self.download = (
            MappedCall("download", table.download, agent_url, fetching) if table.download else None
        )
        deletes = table.delete if isinstance(table.delete, list) else [table.delete]
        self.deletes = [self._delete("delete", each, agent_url, "session_id") for each in deletes]
        upload = table.upload
        with at("upload.id"):
            self.upload_id = uploading.compile(upload.id) if upload and upload.id else None
        self.upload_delete = (
            self._delete("upload.delete", upload.delete, agent_url, "file_id")
            if upload and upload.delete
            else None
        )
        self.poll_seconds = table.follow.poll_seconds if table.follow else None

        reading, reading_each = self._compiler(*_ON_EVENT), self._compiler(*_ON_EVENT, "item", "index")
        self.rules = _compile(rules, reading, reading_each)
        self.index = RuleIndex(self.rules)
        closing, closing_each = self._compiler(*_AT_CLOSE), self._compiler(*_AT_CLOSE, "item", "index")
        self.at_close = _compile(at_close, closing, closing_each)
        with at("session.lost"):
            self.lost = reading.compile(table.session.lost, condition=True) if table.session.lost else None
        self.reads = frozenset(reading.read | reading_each.read | closing.read | closing_each.read)
        read_later = sent | resuming.read | uploading.read | cancelling.read | fetching.read | checking.read
        self.kept = [name for name in self.nothing_saved if f"previous.{name}" in read_later]
        """The saved values that the thread's next turn reads."""

        self.mints_session = table.session.minted_by == "adapter"
        self.has_session = self.mints_session or any(rule.session for rule in every_rule)
        self.has_usage = any(rule.usage for rule in every_rule)
        self.abilities = Abilities(
            instructions="instructions" in sent,
            history="history" in sent,
            files="files" in sent,
            vars="vars" in sent,
            extra_fields="extra_fields" in sent,
            client_tools=any(rule.function_call for rule in every_rule),
            format="format" in sent,
            plain_user="user" in read_later,
            reserved_fields=self._reserved_fields(table),
        )
        self._check(table, every_rule, sent)
        _check_download(table, every_rule, fetching.read)

    def _compiler(self, *variables: str) -> Compiler:
        return Compiler(variables, self._members, quick_forms=True)

    def _delete(self, name: str, table: DeleteTable, agent_url: str, subject: str) -> Delete:
        asking = self._compiler(subject, *_ON_DELETE)
        of_list = self._compiler(subject, *_ON_DELETE, "event", "item")
        delete = Delete(name, table, agent_url, asking, of_list)
        if subject not in asking.read | of_list.read:
            raise ConfigError(
                f"{name}: nothing names the {subject.removesuffix('_id')}; put {{{{ {subject} }}}} in it"
            )
        return delete

    def _reserved_fields(self, table: MappingTable) -> frozenset[str]:
        calls = [call for call in (table.request, *_resume_tables(table), table.follow) if call]
        keys = keys_beside("extra_fields", [[call.body, call.form] for call in calls])
        compiler, scope = self._compiler(*_EVERY_CALL, *_CONTENT), Scope({"params": self.params})
        reserved = set()
        for key in keys:
            try:
                reserved.add(str(template(key, compiler)(scope)))
            except ExpressionError:  # it depends on the turn; the table's own key still wins
                continue
        return frozenset(reserved)

    def _check(self, table: MappingTable, rules: list[RuleTable], sent: set[str]) -> None:
        """Mistakes that would lose a prompt, a file or a conversation with no error to show for it."""
        if "prompt" not in sent:
            raise ConfigError("request: nothing sends the prompt; put {{ prompt }} in it")
        if not any(rule.done for rule in rules):
            raise ConfigError("no turn can succeed: give one of [[rules]] or [[at_close]] `done = true`")
        if self.has_session and "session_id" not in sent:
            raise ConfigError("request: the session is never sent back; put {{ session_id }} in it")
        if table.check and not self.has_session:
            raise ConfigError("check: the mapping has no session, so there is nothing to check")
        pauses = any(rule.pause for rule in rules)
        if table.resume and not pauses:
            raise ConfigError("resume: no rule has `pause`, so it would never be sent")
        if table.resume and _resume_tables(table)[-1].when:
            raise ConfigError("resume: the last one takes every other answer, so it has no `when`")
        if pauses and not self.sent_with_answers & {"answer", "answers"}:
            place = "resume" if table.resume else "request"
            raise ConfigError(f"{place}: a rule can pause, but nothing sends the `answer`")
        for needed in ("tools", "tool_results"):
            if self.abilities.client_tools and needed not in sent:
                raise ConfigError(f"request: a rule has `function_call`, but nothing sends the `{needed}`")
        if table.upload and "files" not in sent:
            raise ConfigError("request: files are uploaded, but nothing reads `files` to refer to them")
        if self.poll_seconds and table.at_close:
            raise ConfigError("at_close: a polled engine ends by a rule, since every poll's reply closes")


def _check_download(table: MappingTable, rules: list[RuleTable], read: set[str]) -> None:
    refers = any(rule.file and rule.file.ref for rule in rules)
    if refers and not table.download:
        raise ConfigError("a rule has `file.ref`, but there is no [download] to fetch the file")
    if table.download and not refers:
        raise ConfigError("download: no rule has `file.ref`, so nothing would be fetched")
    if table.download and "ref" not in read:
        raise ConfigError("download: nothing names the file; put {{ ref }} in it")


def _resume_tables(table: MappingTable) -> list[ResumeTable]:
    return table.resume if isinstance(table.resume, list) else [table.resume]


def _rule_tables(section: str, written: list[dict[str, Any]]) -> dict[str, RuleTable]:
    """Each rule by its label, such as `rules[2] (tool call)`."""
    tables = {}
    for index, rule in enumerate(written):
        label = f"{section}[{index}]" + (f" ({rule['name']})" if "name" in rule else "")
        with at(label):
            tables[label] = convert(rule, RuleTable, Path())
    return tables


def _compile(tables: dict[str, RuleTable], compiler: Compiler, each_compiler: Compiler) -> list[MappingRule]:
    rules = []
    for label, table in tables.items():
        with at(label):
            rules.append(MappingRule(label, table, compiler, each_compiler))
    return rules


def _params(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    for name, value in given.items():
        if name not in defaults:
            raise ConfigError(f"params.{name}: unknown; this mapping has {', '.join(defaults) or 'none'}")
        if type(value) is not type(defaults[name]):
            raise ConfigError(f"params.{name}: must be of the same type as its default, {defaults[name]!r}")
    return defaults | given
