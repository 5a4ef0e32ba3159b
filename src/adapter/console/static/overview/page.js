// The overview. It refreshes itself while it is in view.

import { call, later } from "../shared/api.js";
import { fill, h, patch } from "../shared/dom.js";
import { dateTime } from "../shared/format.js";
import { overviewLink } from "../shared/links.js";
import { errorState, options } from "../shared/widgets.js";
import { chart } from "./chart.js";
import { agentTable, failureList, ruleList, runningList } from "./lists.js";
import { MEASURES } from "./measures.js";

const SPANS = { hour: "1 hour", day: "24 hours", week: "7 days", month: "30 days" };
const REFRESH_SECONDS = 5;

export function overview({ query, setAddress }) {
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
      h("div.figures", card("Running now", running), card("Rule hits", rules, "all agents, since this process began")),
    ),
  );
  let present = null; // aborts when the page is left
  let loading = null;

  function choose(change) {
    Object.assign(chosen, change);
    setAddress(overviewLink(chosen));
    restart();
  }

  function restart() {
    spans.forEach((it) => (it.ariaPressed = it.value === chosen.span));
    loading?.abort();
    loading = new AbortController();
    load(AbortSignal.any([present, loading.signal]));
  }

  async function load(current) {
    let pause = REFRESH_SECONDS;
    try {
      const data = await call("GET", "overview", { query: chosen, signal: current });
      if (isPartial(data)) pause = 0;
      fill(notice, remark(data, chosen.agent));
      draw(data);
    } catch (error) {
      if (current.aborted) return;
      fill(notice, errorState(error, restart));
    }
    later(pause, current, () => load(current));
  }

  function draw(data) {
    const names = data.agents.map(({ name }) => name);
    const series = data.agents.find(({ name }) => name === chosen.agent) ?? data.all;
    patch(agent, h("select", h("option", { value: "" }, "All agents"), options(names)));
    agent.value = series.name ?? "";
    for (const it of charts) it.draw({ ...series, since: data.since, step: data.step });
    fill(
      agents,
      agentTable(data, series.name, (name) => choose({ agent: name })),
    );
    fill(running, runningList(data, series.name));
    fill(failures, failureList(data, series));
    fill(rules, ruleList(data));
    figures.hidden = false;
  }

  fill(notice, h("p.muted", "Loading…"));
  const period = h("div.segments", { role: "group", "aria-label": "Period" }, spans);
  const heading = h("div.heading", h("h1", "Overview"), h("div.actions", agent, period));
  const page = h("div.page", heading, notice, figures);
  return (signal) => {
    present = signal;
    restart();
    return page;
  };
}

const isPartial = (data) => data.counted_since > data.since;

function remark(data, agent) {
  const note = (...words) => h("div.notice", h("p", words));
  if (isPartial(data))
    return note(`Still counting. The figures reach back to ${dateTime(data.counted_since)}.`);
  if (!data.agent_is_configured) return note("The config has no agent ", h("code", agent), " now.");
  if (data.all.total.turns) return null;
  return note(
    "No turns in this period. Call the API, or use the ",
    h("a", { href: "#/playground" }, "playground"),
    ".",
  );
}
