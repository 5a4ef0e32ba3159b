// Each key's spending, against its budgets.

import { fill, h } from "../shared/dom.js";
import { count, dateTime, money, percent, plural } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { table } from "../shared/widgets.js";

const KEYS_SHOWN = 8;
const ALARMS = { spent: "spent", nearly_spent: "nearly spent" };
const BUDGETS = {
  tokens_per_day: { name: "Tokens today", amount: (digits) => count(BigInt(digits)) },
  tokens_per_month: { name: "Tokens this month", amount: (digits) => count(BigInt(digits)) },
  cost_per_month: { name: "Cost this month", amount: money },
};

/** `choose` is given the name of the key that the page should show, or "" for all. */
export function spendingCard(chosen, choose, footer) {
  const [header, body] = [h("header"), h("div")];
  let latest = null;
  let showsAll = false;

  function keyRow({ name, is_configured: isConfigured, budgets, ...spent }) {
    const onclick = () => choose(name === chosen.key ? "" : name);
    const pick = h("button.link", { type: "button", "data-key": `key ${name}`, onclick }, name);
    return h(
      "tr",
      { "aria-current": name === chosen.key && "true" },
      h("th", { scope: "row" }, pick, !isConfigured && h("small", "no longer in the config")),
      figures(spent),
      h("td", budgets.length ? budgets.map(budgetBar) : isConfigured && h("small", "No budget")),
    );
  }

  function draw(data) {
    latest = data;
    const { keys } = data.spending;
    const month = dateTime(data.now, { month: "long", year: "numeric", timeZone: "UTC" });
    fill(header, h("h2", "Spending"), alarmCounts(keys), h("span.muted", `${month} (UTC), all agents`));
    const sum = h("tr.sum", h("th", { scope: "row" }, "All keys"), figures(data.spending), h("td"));
    const rows = (showsAll ? keys : keys.slice(0, KEYS_SHOWN)).map(keyRow);
    const onclick = () => ((showsAll = !showsAll), draw(latest));
    const label = showsAll ? "Show fewer keys" : `Show all ${count(keys.length)} keys`;
    fill(
      body,
      keys.length
        ? table(["Key", "Turns", "Tokens", "Cost", "Budgets"], h("tbody", keys.length > 1 && sum, rows))
        : h("p.none.muted", "Nothing was spent this month."),
      keys.length > KEYS_SHOWN &&
        h("p.more", h("button.link", { type: "button", "data-key": "more", onclick }, label)),
    );
  }

  const element = h("section.card.listing.spending", { "aria-label": "Spending" }, header, body, footer);
  return { element, draw };
}

function figures({ month, today }) {
  const cost = (digits) => h("span", { title: `Exactly ${digits}` }, money(digits));
  const title = `${plural(month.estimated_tokens, "token")} this month, ${count(today.estimated_tokens)} today`;
  const estimated =
    month.estimated_tokens > 0 &&
    h("small", { title }, `${percent(month.estimated_tokens, month.tokens)} estimated`);
  return [
    h("td", count(month.turns), h("small", `${count(today.turns)} today`)),
    h("td", count(month.tokens), estimated, h("small", `${count(today.tokens)} today`)),
    h("td", cost(month.cost), h("small", cost(today.cost), " today")),
  ];
}

function budgetBar({ setting, used, limit, percent: share, state, resets_at: resetsAt }) {
  const { name, amount } = BUDGETS[setting];
  const words = `${amount(used)} of ${amount(limit)}`;
  const width = Math.min(share, 100);
  const filled = +used > 0 && h("i");
  if (filled) filled.style.width = `${width}%`;
  const meter = { role: "meter", "aria-label": name, "aria-valuenow": width, "aria-valuetext": words };
  const day = dateTime(resetsAt, { month: "short", day: "numeric", timeZone: "UTC" });
  return h(
    "div.budget",
    { "data-state": state },
    h("p", h("span", name), h("span", { title: `Exactly ${used} of ${limit}` }, words)),
    h("div.meter", meter, filled),
    h(
      "p",
      state in ALARMS
        ? alarm(state, `${count(share)}%, ${ALARMS[state]}`)
        : h("small", filled && !share ? "<1%" : `${share}%`),
      h("small", `Starts again ${day}, 00:00 UTC`),
    ),
  );
}

function alarmCounts(keys) {
  const budgets = keys.flatMap((key) => key.budgets);
  return Object.entries(ALARMS).map(([state, words]) => {
    const found = budgets.filter((budget) => budget.state === state).length;
    return found > 0 && alarm(state, `${plural(found, "budget")} ${words}`);
  });
}

const alarm = (state, words) => h("span.alarm", { "data-state": state }, icon("alert"), words);
