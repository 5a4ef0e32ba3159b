// The list of threads and failed turns that match the filters.

import { call } from "../shared/api.js";
import { fill, h, patch } from "../shared/dom.js";
import { count, dateTime } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { threadLink, threadsLink } from "../shared/links.js";
import { button, emptyState, errorState, table, userName, when } from "../shared/widgets.js";
import { threadStatus } from "./facts.js";
import { filterForm } from "./filters.js";

// A reply covers only so many threads, so a rare match takes several. After this many, it asks first.
const CALLS_UNASKED = 20;
const ENOUGH = 25;

export function threadList({ session, query, kept, setAddress, markAsList }) {
  const rows = h("tbody");
  const results = h(
    "div.card.thread-list",
    { hidden: true },
    table(["Thread", "Status", "Agent", "Key", "User", "Turns", "When"], rows),
  );
  const below = h("div.below", { "aria-live": "polite" });
  const form = filterForm(session, query, search);
  const page = h("div.page", h("h1", "Threads"), form.elements, results, below);
  let present = null; // aborts when the page is left
  let searching = null;
  let unfinished = search; // what to take up on arrival
  let shown = new Map(); // by thread, or by turn if that failed: the row's values and its element

  function search() {
    const filters = form.values();
    setAddress(threadsLink(filters));
    searching?.abort();
    searching = new AbortController();
    shown = new Map();
    load(filters, null);
  }

  async function load(filters, after) {
    const signal = AbortSignal.any([present, searching.signal]);
    const wanted = shown.size + ENOUGH;
    const goOn = (unfinished = () => load(filters, after));
    let found = null;
    try {
      for (let calls = 0; calls < CALLS_UNASKED && shown.size < wanted && (after || !calls); calls += 1) {
        const reached = after?.includes("_") && ` back to ${dateTime(parseFloat(after))}`;
        fill(below, h("p.muted", `Looking${reached || ""}…`));
        found = await call("GET", "threads", { query: { ...filters, after }, signal });
        if (found.open) return open(found.open);
        add(found.threads);
        after = found.next;
      }
    } catch (error) {
      if (signal.aborted) return;
      add([]);
      return fill(below, errorState(error, goOn));
    }
    unfinished = null;
    const older = filters.status === "failed" ? "Show older failures" : "Show older threads";
    const more = after && button(shown.size ? older : "None so far. Look further back", goOn);
    fill(below, !shown.size && (found.unknown_id ? unknownId() : !after && nothing(filters)), more);
  }

  /** The id leaves the address first, or Back would come straight here again. */
  function open({ thread, turn }) {
    form.clearSearch();
    setAddress(threadsLink(form.values()));
    unfinished = search;
    location.hash = threadLink(thread, turn);
  }

  function add(threads) {
    if (!shown.size) rows.replaceChildren();
    for (const thread of threads) {
      const key = thread.failure ? thread.turn : thread.id;
      if (!shown.has(key)) shown.set(key, { thread, element: rows.appendChild(threadRow(thread)) });
    }
    results.hidden = !shown.size;
  }

  /** Keeps the rows true to what a thread's page has since seen or deleted. */
  function amend({ detail: { id, about, deletedTurn } }) {
    for (const [key, row] of shown) {
      if (row.thread.id !== id) continue;
      const isCutOff = row.thread.failure?.depth > about?.head_depth;
      if (!about || isCutOff || (deletedTurn && row.thread.turn === deletedTurn)) {
        row.element.remove();
        shown.delete(key);
        if (!shown.size) unfinished = search;
        continue;
      }
      const { preview, head_depth, status, is_deleted } = about;
      Object.assign(row.thread, { preview, head_depth }, !row.thread.failure && { status, is_deleted });
      if (deletedTurn) row.thread.last_said = null;
      patch(row.element, threadRow(row.thread));
    }
  }

  function nothing(filters) {
    if (!Object.values(filters).some(Boolean)) {
      return emptyState(
        "list",
        "No threads yet",
        h("p", "Call the API, or ", h("a", { href: "#/playground" }, "start one in the playground"), "."),
      );
    }
    const advice = h(
      "p",
      filters.q && "A search finds messages that hold all of its words, whole. ",
      filters.user && "A user must match exactly.",
    );
    const title = filters.status === "failed" ? "No failed turn matches" : "No thread matches";
    return emptyState("search", title, advice, button("Clear the filters", form.clear));
  }

  markAsList();
  addEventListener("thread-news", amend, { signal: kept });
  return (signal) => {
    present = signal;
    unfinished?.();
    return page;
  };
}

function unknownId() {
  const why = "It may have been deleted, or have expired. A request that was refused is not stored.";
  return emptyState("search", "Nothing has this id", h("p", why));
}

function threadRow(thread) {
  const title = h(
    "a.title",
    { href: threadLink(thread.id, thread.turn), dir: "auto" },
    thread.preview || "(no message)",
  );
  const fork = thread.parent_id && h("span.fork.muted", icon("fork"), "fork");
  const { failure } = thread;
  const excerpt = thread.excerpt || thread.last_said;
  return h(
    "tr",
    h(
      "td",
      h("div.row", title, fork),
      excerpt && excerpt !== thread.preview && h("div.excerpt.muted", { dir: "auto" }, excerpt),
      failure && h("div.excerpt.cause.muted", `Turn ${failure.depth} `, h("bdi", failure.detail)),
      thread.backend && h("div.excerpt.muted", `on ${thread.backend}`),
    ),
    h("td", threadStatus(thread)),
    h("td", thread.agent),
    h("td", thread.key_name),
    h("td", userName(thread.end_user)),
    h("td", count(thread.head_depth)),
    h("td.muted", when(thread.updated_at)),
  );
}
