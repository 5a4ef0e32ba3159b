// The overview. It refreshes itself while it is in view.

import { call, later } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { dateTime } from "../shared/format.js";
import { overviewLink } from "../shared/links.js";
import { errorState, options } from "../shared/widgets.js";
import { chart } from "./chart.js";
import { agentTable, failureList, ruleList, runningList } from "./lists.js";
import { MEASURES } from "./measures.js";

const SPANS = { hour: "1 hour", day: "24 hours", week: "7 days", month: "30 days" };
const REFRESH_SECONDS = 5;

export function overview({ query, signal }) {
  const chosen = { span: Object.hasOwn(SPANS, query.span) ? query.span : "day", agent: query.agent ?? "" };
  const charts = MEASURES.map(chart);
  const [agents, running, failures, rules, notice] = Array.from({ length: 5 }, () => h("div"));
  const agent = h("select", { "aria-label": "Agent", onchange: () => choose({ agent: agent.value }) });
  const spans = Object.entries(SPANS).map(([span, label]) =>
    h("button", { type: "button", value: span, onclick: () => choose({ span }) }, label),
  );
  const card = (title, body, note) =>
    h("section.card.listing", h("header", h("h2", title), note && h("span.muted", note)), body);
  const figures = h(
    "div.figures",
    { hidden: true },
    h(
      "div.charts",
      charts.map(({ element }) => element),
    ),
    h("section.card.agents", { "aria-label": "Agents", tabindex: 0 }, agents),
    h(
      "div.listings",
      card("Latest failures", failures),
      h("div.figures", card("Running now", running), card("Rule hits", rules, "since this process began")),
    ),
  );
  let data = null;
  let loading = null;

  function choose(change) {
    Object.assign(chosen, change);
    history.replaceState(null, "", overviewLink(chosen));
    if (change.span) restart();
    else draw();
  }

  function restart() {
    spans.forEach((it) => (it.ariaPressed = it.value === chosen.span));
    loading?.abort();
    loading = new AbortController();
    load(AbortSignal.any([signal, loading.signal]));
  }

  async function load(current) {
    let pause = REFRESH_SECONDS;
    try {
      data = await call("GET", "overview", { query: { span: chosen.span }, signal: current });
      if (isPartial(data)) pause = 0;
      fill(notice, remark(data));
      draw();
    } catch (error) {
      if (current.aborted) return;
      fill(notice, errorState(error, restart));
    }
    later(pause, current, () => load(current));
  }

  function draw() {
    const names = data.agents.map(({ name }) => name);
    const series = data.agents.find(({ name }) => name === chosen.agent) ?? data.all;
    if (agent.length !== names.length + 1)
      fill(agent, h("option", { value: "" }, "All agents"), options(names));
    agent.value = series.name ?? "";
    for (const it of charts) it.draw({ ...series, since: data.since, step: data.step });
    fill(
      agents,
      agentTable(data.agents, series.name, (name) => choose({ agent: name })),
    );
    fill(running, runningList(data));
    fill(failures, failureList(data));
    fill(rules, ruleList(data));
    figures.hidden = false;
  }

  fill(notice, h("p.muted", "Loading…"));
  restart();
  const period = h("div.segments", { role: "group", "aria-label": "Period" }, spans);
  return h(
    "div.page",
    h("div.heading", h("h1", "Overview"), h("div.actions", agent, period)),
    notice,
    figures,
  );
}

const isPartial = (data) => data.counted_since > data.since;

function remark(data) {
  const note = (...words) => h("div.notice", h("p", words));
  if (isPartial(data))
    return note(`Still counting. The figures reach back to ${dateTime(data.counted_since)}.`);
  if (data.all.total.turns) return null;
  return note(
    "No turns in this period. Call the API, or use the ",
    h("a", { href: "#/playground" }, "playground"),
    ".",
  );
}
