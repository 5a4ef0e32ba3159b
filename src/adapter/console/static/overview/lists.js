// The overview's tables and lists.

import { h } from "../shared/dom.js";
import { count, duration, percent } from "../shared/format.js";
import { threadLink, threadsLink } from "../shared/links.js";
import { table, userName, when } from "../shared/widgets.js";
import { columns } from "./chart.js";
import { roughly, tokens } from "./measures.js";

const quiet = (text) => h("p.none.muted", text);

export function agentTable(agents, chosen, choose) {
  const row = ({ name, total, steps }) =>
    h(
      "tr",
      { "aria-current": name === chosen && "true" },
      h(
        "td",
        h(
          "button.link",
          { type: "button", "data-key": name, onclick: () => choose(name === chosen ? "" : name) },
          name,
        ),
      ),
      h(
        "td",
        h("div.plot.spark", { "aria-hidden": "true" }, columns(steps.map((it) => [it.turns, it.failed]))),
      ),
      h("td", count(total.turns)),
      h(
        "td",
        total.failed
          ? h("a.bad", { href: threadsLink({ agent: name, status: "failed" }) }, failed(total))
          : "0",
      ),
      h("td", roughly(total.first_delta_median)),
      h("td", roughly(total.first_delta_p95)),
      h("td", count(tokens(total))),
    );
  const headings = ["Agent", "Activity", "Turns", "Failures", "First delta", "p95", "Tokens"];
  return table(headings, h("tbody", agents.map(row)));
}

const failed = (total) => `${count(total.failed)} (${percent(total.failed, total.turns)})`;

export function runningList({ running, running_count: total, now }) {
  if (!total) return quiet("No turn is running.");
  const more =
    total > running.length &&
    h("li", h("a", { href: threadsLink({ status: "in_progress" }) }, `All ${count(total)}`));
  return h(
    "ul",
    running.map((turn) =>
      turnLine(turn, turn.preview, duration(Math.max(Math.round(now - turn.created_at), 1))),
    ),
    more,
  );
}

export function failureList({ failures }) {
  if (!failures.length) return quiet("None of the latest turns failed.");
  return h(
    "ul",
    failures.map((turn) => turnLine(turn, turn.detail || turn.preview, when(turn.created_at))),
  );
}

function turnLine(turn, title, time) {
  return h(
    "li",
    h(
      "div.row",
      h("a.title", { href: threadLink(turn.thread_id, turn.id), dir: "auto" }, title || "(no message)"),
      h("span.muted", time),
    ),
    h("div.facts", h("span", turn.agent), h("span", turn.key_name), h("span", userName(turn.end_user))),
  );
}

export function ruleList({ rule_hits: hits }) {
  if (!hits.length) return quiet("No rule has matched a request.");
  return h(
    "ul",
    hits.map(({ rule, hits: times }) => h("li.row", h("code.title", rule), h("span", count(times)))),
  );
}
