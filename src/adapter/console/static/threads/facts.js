// What is known about a thread as a whole: its owner, its session, its vars and its forks.

import { h } from "../shared/dom.js";
import { dateTime } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { depthLink, threadsLink } from "../shared/links.js";
import { badge, copyable, userName, when } from "../shared/widgets.js";
import { varsOf } from "./turn.js";

export const threadName = ({ title, preview }) => title || preview || "(no message)";

export function threadStatus({ status, waits, is_deleted: isDeleted }) {
  if (isDeleted) return badge("deleted", "deleted, kept for its forks");
  if (status === "deleted") return badge(status, "last turn deleted");
  return [!(waits && status === "completed") && badge(status), waits && badge(waits)];
}

export function threadFacts(thread) {
  const { agent, key_name: key, end_user: user } = thread;
  const listed = (filters, label) => h("a", { href: threadsLink(filters) }, label);
  const facts = {
    Agent: listed({ agent }, agent),
    Backend: thread.backend && h("code", thread.backend),
    Key: listed({ key }, key),
    User: user ? listed({ key, user }, userName(user)) : listed({ key, no_user: "on" }, "no user"),
    Began: dateTime(thread.created_at),
    Thread: copyable(thread.id, "thread id"),
    "Engine session": thread.session_id ? copyable(thread.session_id, "session id") : h("span.muted", "none"),
    Vars: varsOf(thread),
    "System messages": thread.system && h("pre", thread.system),
    "Forked from":
      thread.parent_id && forkLink(thread.parent_id, thread.fork_depth, `a thread, after turn ${thread.fork_depth}`),
    Forks: thread.forks.length > 0 && thread.forks.map(fork),
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  return h(
    "dl",
    known.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

const forkLink = (id, depth, label) => h("a.fork", { href: depthLink(id, depth) }, icon("fork"), label);

function fork(it) {
  const link = forkLink(it.id, it.fork_depth + 1, `after turn ${it.fork_depth}`);
  return [
    h("div.row", link, h("span.muted", when(it.updated_at))),
    h("div.last-said.muted", { dir: "auto" }, it.last_said || it.id),
  ];
}
