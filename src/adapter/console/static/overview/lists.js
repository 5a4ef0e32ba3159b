// The overview's tables and lists.

import { h } from "../shared/dom.js";
import { count, duration, percent, plural } from "../shared/format.js";
import { failuresLink, threadLink, threadsLink } from "../shared/links.js";
import { badge, table, userName, when } from "../shared/widgets.js";
import { columns } from "./chart.js";
import { roughly, tokens } from "./measures.js";

const quiet = (text) => h("p.none.muted", text);

/** An agent that lists backends has a row for each under its own. */
export function agentTable({ agents, since }, { agent: chosen, key }, choose) {
  function rows(agent) {
    const { name } = agent;
    const onclick = () => choose(name === chosen ? "" : name);
    const marked = { "aria-current": name === chosen && "true" };
    const pick = h("button.link", { type: "button", "data-key": name, onclick }, name);
    return [
      h("tr", marked, h("td", pick), figures(agent, { agent: name, key, since })),
      agent.backends.map((it) =>
        h("tr.backend", backendName(it), figures(it, { agent: name, key, backend: it.name, since })),
      ),
    ];
  }
  const headings = ["Agent", "Activity", "Turns", "Failures", "First text", "p95", "Tokens"];
  return table(headings, h("tbody", agents.map(rows)));
}

function backendName({ name, weight, is_down: isDown }) {
  const role = weight === null ? "no longer in the config" : weight ? `weight ${weight}` : "standby";
  return h("td", h("code", name), " ", h("span.muted", role), " ", isDown && badge("failed", "down"));
}

function figures({ total, steps }, scope) {
  const failed = `${count(total.failed)} (${percent(total.failed, total.turns)})`;
  return [
    h("div.plot.spark", { "aria-hidden": "true" }, columns(steps.map((it) => [it.turns, it.failed]))),
    count(total.turns),
    total.failed ? h("a.bad", { href: failuresLink(scope) }, failed) : "0",
    roughly(total.first_delta_median),
    roughly(total.first_delta_p95),
    count(tokens(total)),
  ].map((figure) => h("td", figure));
}

export function runningList({ running, running_count: total, now }, scope) {
  if (!total) return quiet("No turn is running.");
  const more =
    total > running.length &&
    h("li", h("a", { href: threadsLink({ ...scope, status: "in_progress" }) }, `All ${count(total)}`));
  return h(
    "ul",
    running.map((turn) =>
      turnLine(turn, turn.preview, duration(Math.max(Math.round(now - turn.created_at), 1))),
    ),
    more,
  );
}

export function failureList({ failures, since }, { total: { failed } }, scope) {
  if (!failed) return quiet("No turn failed in this period.");
  const more =
    failed > failures.length &&
    h("li", h("a", { href: failuresLink({ ...scope, since }) }, `All ${count(failed)}`));
  return h(
    "ul",
    failures.map((turn) => turnLine(turn, turn.detail || turn.preview, when(turn.created_at))),
    more,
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
    h(
      "div.facts",
      [turn.agent, turn.backend, turn.key_name, userName(turn.end_user)].map((it) => it && h("span", it)),
    ),
  );
}

export function ruleList({ rule_hits: hits, guards }) {
  if (!hits.length && !guards.length) return quiet("No rule has matched a request or an answer.");
  return h(
    "ul",
    hits.map(({ rule, on, hits: times }) =>
      h("li.row", ruleName(rule, `on ${on}`), h("span", count(times))),
    ),
    guards.map(guardLine),
  );
}

const ruleName = (rule, side) => h("span.title", h("code", rule), h("span.muted", ` ${side}`));

function guardLine({ rule, on, checks, unavailable, mean_seconds: mean, longest_seconds: longest }) {
  return h(
    "li",
    h("div.row", ruleName(rule, `guard on ${on}`), h("span", plural(checks, "check"))),
    h(
      "div.facts",
      h("span", `${duration(mean)} on average`),
      h("span", `${duration(longest)} at most`),
      unavailable > 0 && h("span.bad", `${count(unavailable)} with no verdict`),
    ),
  );
}
