// The overview. It refreshes itself while it is in view.

import { call, later, session } from "../shared/api.js";
import { fill, h, patch } from "../shared/dom.js";
import { dateTime } from "../shared/format.js";
import { overviewLink } from "../shared/links.js";
import { errorState, options } from "../shared/widgets.js";
import { chart } from "./chart.js";
import { agentTable, failureList, ruleList, runningList } from "./lists.js";
import { MEASURES } from "./measures.js";
import { reportForm } from "./report.js";
import { spendingCard } from "./spending.js";

const SPANS = { hour: "1 hour", day: "24 hours", week: "7 days", month: "30 days" };
const REFRESH_SECONDS = 5;

export function overview({ query, setAddress }) {
  const chosen = {
    span: Object.hasOwn(SPANS, query.span) ? query.span : "day",
    agent: query.agent ?? "",
    key: query.key ?? "",
  };
  const charts = MEASURES.map(chart);
  const [agents, running, failures, rules, notice] = Array.from({ length: 5 }, () => h("div"));
  const agent = h("select", { "aria-label": "Agent", onchange: () => choose({ agent: agent.value }) });
  const key = h("select", { "aria-label": "Key", onchange: () => choose({ key: key.value }) });
  const report = reportForm(chosen);
  const spending = spendingCard(chosen, (name) => choose({ key: name }), report.element);
  const spans = Object.entries(SPANS).map(([span, label]) =>
    h("button", { type: "button", value: span, onclick: () => choose({ span }) }, label),
  );
  const card = (title, body, note) =>
    h("section.card.listing", h("header", h("h2", title), note && h("span.muted", note)), body);
  const ruleCard = card("Rule hits", rules, "all agents and keys, since this process began");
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
      h("div.figures", card("Running now", running), ruleCard),
    ),
    spending.element,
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
      fill(notice, remark(data, chosen));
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
    const scope = { agent: chosen.agent, key: chosen.key };
    offer(agent, "All agents", names, chosen.agent);
    offer(key, "All keys", data.keys, chosen.key);
    for (const it of charts) it.draw({ ...series, scope, since: data.since, step: data.step });
    fill(
      agents,
      agentTable(data, scope, (name) => choose({ agent: name })),
    );
    fill(running, runningList(data, scope));
    fill(failures, failureList(data, series, scope));
    ruleCard.hidden = !data.rule_hits; // they are every key's, so not every operator gets them
    fill(rules, data.rule_hits && ruleList(data));
    spending.draw(data);
    report.draw(data);
    figures.hidden = false;
  }

  fill(notice, h("p.muted", "Loading…"));
  const period = h("div.segments", { role: "group", "aria-label": "Period" }, spans);
  const heading = h("div.heading", h("h1", "Overview"), h("div.actions", agent, key, period));
  const page = h("div.page.overview", heading, notice, figures);
  return (signal) => {
    present = signal;
    restart();
    return page;
  };
}

/** A link may name one that is not among the choices. */
function offer(select, all, names, chosen) {
  const choices = [...new Set([...names, chosen])].filter(Boolean);
  patch(select, h("select", h("option", { value: "" }, all), options(choices)));
  select.value = chosen;
}

const isPartial = (data) => data.counted_since > data.since;

function remark(data, { agent, key }) {
  const note = (...words) => h("div.notice", h("p", words));
  if (isPartial(data))
    return note(`Still counting. The figures reach back to ${dateTime(data.counted_since)}.`);
  if (!data.agent_is_configured) return note("The config has no agent ", h("code", agent), " now.");
  if (data.all.total.turns) return null;
  if (key) return note("The key ", h("code", key), " has no turns in this period.");
  if (!session.may_change) return note("No turns in this period.");
  return note(
    "No turns in this period. Call the API, or use the ",
    h("a", { href: "#/playground" }, "playground"),
    ".",
  );
}
