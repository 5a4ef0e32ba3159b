// The list of threads and failed turns that match the filters.

import { call } from "../shared/api.js";
import { fill, h, patch } from "../shared/dom.js";
import { count, dateTime } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { threadLink, threadsLink } from "../shared/links.js";
import { button, emptyState, errorState, table, userName, when } from "../shared/widgets.js";
import { threadName, threadStatus } from "./facts.js";
import { filterForm } from "./filters.js";

// A reply covers only so many threads, so a rare match takes several. After this many, it asks first.
const CALLS_UNASKED = 20;
const ENOUGH = 25;
// What can change in the row of a failed turn, and in that of a thread.
const OF_ITS_THREAD = ["title", "preview", "head_depth"];
const OF_A_THREAD = [...OF_ITS_THREAD, "status", "waits", "is_deleted", "last_said"];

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
  let asked = null; // the filters of the latest search
  let replaced = null; // the list before that search, until its first reply: it may only open a pasted id

  function search() {
    const filters = form.values();
    setAddress(threadsLink(filters));
    searching?.abort();
    searching = new AbortController();
    if (asked) replaced ??= { asked, shown, unfinished, footer: [...below.childNodes] };
    asked = filters;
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
        const reached = /^[\d.]+_/.test(after) && ` back to ${dateTime(parseFloat(after))}`;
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

  /** The id leaves the address first, or Back would come straight here again. Back finds the list as it was. */
  function open({ thread, turn }) {
    const words = replaced?.asked.q;
    form.setSearch(words ?? "");
    if (replaced && words !== asked.q && threadsLink(form.values()) === threadsLink(replaced.asked)) {
      ({ asked, shown, unfinished } = replaced);
      fill(below, replaced.footer);
    } else {
      form.setSearch("");
      unfinished = search;
    }
    replaced = null;
    setAddress(threadsLink(form.values()));
    location.hash = threadLink(thread, turn);
  }

  /** A thread has one row, or else one for each failed turn, in whichever replies they come. */
  function add(threads) {
    replaced = null;
    if (!shown.size) rows.replaceChildren();
    const failed = new Set([...shown.values()].map((row) => row.thread.failure && row.thread.id));
    for (const thread of threads) {
      const key = thread.failure ? thread.turn : thread.id;
      if (shown.has(key) || (!thread.failure && failed.has(thread.id))) continue;
      if (thread.failure) {
        failed.add(thread.id);
        drop(thread.id);
      }
      shown.set(key, { thread, element: rows.appendChild(threadRow(thread)) });
    }
    results.hidden = !shown.size;
  }

  function drop(key) {
    shown.get(key)?.element.remove();
    shown.delete(key);
  }

  /** Keeps the rows true to what a thread's page has since seen or deleted. */
  function amend({ detail: { changed = [], gone = [], deletedTurns = [] } }) {
    const news = new Map(changed.map((about) => [about.id, about]));
    for (const [key, { thread, element }] of shown) {
      const about = news.get(thread.id);
      if (gone.includes(thread.id) || deletedTurns.includes(thread.turn) || thread.depth > about?.head_depth) {
        drop(key);
        if (!shown.size) unfinished = search;
      } else if (about) {
        for (const name of thread.failure ? OF_ITS_THREAD : OF_A_THREAD) {
          if (name in about) thread[name] = about[name];
        }
        if (about.status === "deleted") thread.last_said = null;
        patch(element, threadRow(thread));
      }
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
      filters.q && "A search finds messages and titles that hold all of its words, whole. ",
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
  const name = threadName(thread);
  const title = h("a.title", { href: threadLink(thread.id, thread.turn), dir: "auto" }, name);
  const fork = thread.parent_id && h("span.fork.muted", icon("fork"), "fork");
  const { failure } = thread;
  const excerpt = thread.excerpt || thread.last_said || thread.preview;
  return h(
    "tr",
    h(
      "td",
      h("div.row", title, fork),
      excerpt && excerpt !== name && h("div.excerpt.muted", { dir: "auto" }, excerpt),
      failure && h("div.excerpt.cause.muted", `Turn ${thread.depth} `, h("bdi", failure.detail)),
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
