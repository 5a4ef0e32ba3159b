// The list of threads, with its filters and its search box.

import { call } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { count, dateTime } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { threadLink, threadsLink } from "../shared/links.js";
import {
  STATUSES,
  badge,
  button,
  emptyState,
  errorState,
  field,
  options,
  table,
  userName,
  when,
} from "../shared/widgets.js";

// A reply covers only so many threads, so a rare match takes several. After this many, it asks first.
const CALLS_UNASKED = 20;
const ENOUGH = 25;

export function threadList({ session, query, signal }) {
  const rows = h("tbody");
  const results = h(
    "div.card.thread-list",
    table(["Thread", "Status", "Agent", "Key", "User", "Turns", "Last turn"], rows),
  );
  const below = h("div.below", { "aria-live": "polite" });
  const form = filterForm(session, query, search);
  let searching = null;
  let shown = new Set();

  function search() {
    const filters = Object.fromEntries(new FormData(form));
    history.replaceState(null, "", threadsLink(filters));
    searching?.abort();
    searching = new AbortController();
    shown = new Set();
    load(filters, null, AbortSignal.any([signal, searching.signal]));
  }

  async function load(filters, after, current) {
    const wanted = shown.size + ENOUGH;
    try {
      for (let calls = 0; calls < CALLS_UNASKED && shown.size < wanted && (after || !calls); calls += 1) {
        const reached = after?.includes("_") && ` back to ${dateTime(parseFloat(after))}`;
        fill(below, h("p.muted", `Looking${reached || ""}…`));
        const found = await call("GET", "threads", { query: { ...filters, after }, signal: current });
        if (found.open) return open(found.open, filters);
        add(found.threads);
        after = found.next;
      }
    } catch (error) {
      if (current.aborted) return;
      add([]);
      const missing =
        error.code === "id_not_found" && emptyState("search", "Nothing has this id", h("p", error.message));
      return fill(below, missing || errorState(error, () => load(filters, after, current)));
    }
    const more =
      after &&
      button(shown.size ? "Show older threads" : "None so far. Look further back", () =>
        load(filters, after, current),
      );
    fill(below, more || (!shown.size && nothing(filters)));
  }

  function add(threads) {
    if (!shown.size) rows.replaceChildren();
    rows.append(...threads.filter(({ id }) => !shown.has(id) && shown.add(id)).map(threadRow));
    results.hidden = !shown.size;
  }

  function nothing(filters) {
    if (!Object.values(filters).some(Boolean)) {
      return emptyState(
        "list",
        "No threads yet",
        h("p", "Call the API, or ", h("a", { href: "#/playground" }, "start one in the playground"), "."),
      );
    }
    const advice = "A search finds messages that hold all of its words, whole. A user must match exactly.";
    const clear = () => {
      for (const control of form.elements) control.value = "";
      form.elements.q.focus();
      search();
    };
    return emptyState("search", "No thread matches", h("p", advice), button("Clear the filters", clear));
  }

  results.hidden = true;
  search();
  return h("div.page", h("h1", "Threads"), form, results, below);
}

/** The id leaves the address first, or Back would come straight here again. */
function open({ thread, turn }, filters) {
  history.replaceState(null, "", threadsLink({ ...filters, q: "" }));
  location.hash = threadLink(thread, turn);
}

function filterForm(session, query, search) {
  function select(name, choices) {
    const control = h("select", { name, onchange: search }, h("option", { value: "" }, "All"), choices);
    control.value = query[name] ?? "";
    return control;
  }
  // A link may name an agent or a key that the config no longer has.
  const named = (name, known) =>
    select(name, options([...new Set([...known.map((it) => it.name), query[name]])].filter(Boolean)));
  const input = (name, more) =>
    h("input", { name, value: query[name], autocomplete: "off", spellcheck: "false", ...more });
  const placeholder = "Words, or a response, thread or request id";
  return h(
    "form.filters",
    { role: "search", onsubmit: (event) => (event.preventDefault(), search()) },
    field("Search", input("q", { type: "search", placeholder, "data-first-focus": true })),
    field("Agent", named("agent", session.agents)),
    field("Key", named("key", session.keys)),
    field("User", input("user", { placeholder: "All" })),
    field(
      "Status",
      select(
        "status",
        Object.entries(STATUSES).map(([value, label]) => h("option", { value }, label)),
      ),
    ),
    h("button.button.primary", icon("search"), "Find"),
  );
}

function threadRow(thread) {
  const title = h(
    "a.title",
    { href: threadLink(thread.id, thread.turn), dir: "auto" },
    thread.preview || "(no message)",
  );
  const fork = thread.parent_id && h("span.fork.muted", icon("fork"), "fork");
  return h(
    "tr",
    h(
      "td",
      h("div.row", title, fork),
      thread.excerpt && h("div.excerpt.muted", { dir: "auto" }, thread.excerpt),
    ),
    h("td", badge(thread.status)),
    h("td", thread.agent),
    h("td", thread.key_name),
    h("td", userName(thread.end_user)),
    h("td", count(thread.head_depth)),
    h("td.muted", when(thread.updated_at)),
  );
}
