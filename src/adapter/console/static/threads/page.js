// One thread: its transcript, kept current while a turn runs, and what an operator can do to it.

import { call, later } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { plural } from "../shared/format.js";
import { threadLink, threadsLink } from "../shared/links.js";
import { badge, button, confirmDanger, emptyState, errorState, toast } from "../shared/widgets.js";
import { threadFacts } from "./facts.js";
import { turnCard } from "./turn.js";

const REFRESH_SECONDS = 1;

export function threadPage({ query, signal }, id) {
  const heading = h("div.heading");
  const problem = h("div");
  const transcript = h("div.transcript", h("p.muted", "Loading…"));
  const facts = h("aside.card", { "aria-label": "About the thread", hidden: true });
  const back = h("a.back", { href: threadsLink() }, "← Threads");
  const page = h("div.page", back, heading, problem, h("div.thread", transcript, facts));
  const cards = new Map(); // by depth: the turn, its JSON and its element
  let thread = null;
  let timer = null;

  async function load(which = { turn: query.turn }) {
    try {
      const { turns, ...about } = await call("GET", `threads/${id}`, { query: which, signal });
      if (JSON.stringify(about) !== JSON.stringify(thread)) drawAbout(about);
      turns.forEach(remember);
      drawTurns();
      fill(problem);
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === 404) return fill(page, back, emptyState("search", "Thread not found", h("p", error.message)));
      fill(problem, errorState(error, () => load(which)));
      if (!thread) fill(transcript);
    }
    clearTimeout(timer);
    if (thread?.status === "in_progress") timer = later(REFRESH_SECONDS, signal, () => load());
  }

  /** A turn that has not changed keeps its element, and one that has keeps what was opened in it. */
  function remember(turn) {
    const json = JSON.stringify(turn);
    const old = cards.get(turn.depth);
    if (old?.json === json) return;
    const element = turnCard(turn, thread.id, { onCancel: cancel, onDelete: deleteTurn });
    element.classList.toggle("sought", turn.id === query.turn);
    for (const kind of [".step", ".more"]) {
      const parts = element.querySelectorAll(kind);
      old?.element.querySelectorAll(kind).forEach((part, at) => parts[at] && (parts[at].open = part.open));
    }
    cards.set(turn.depth, { turn, json, element });
  }

  function drawTurns() {
    const shown = [...cards.values()].filter(({ turn }) => turn.depth <= thread.head_depth);
    shown.sort((a, b) => a.turn.depth - b.turn.depth);
    if (shown.every(({ element }) => element.isConnected) && transcript.querySelectorAll(".turn").length === shown.length) return;
    const [first, last] = [shown[0].turn, shown.at(-1).turn];
    const earlier = () => load({ until: first.parent_id }).then(() => shown[0].element.focus());
    const laterTurns = plural(thread.head_depth - last.depth, "later turn");
    fill(
      transcript,
      first.parent_id && button(`Show earlier turns (${first.depth - 1})`, earlier),
      shown.map(({ element }) => element),
      last.depth < thread.head_depth && h("a.button.plain", { href: threadLink(id) }, `Skip to the end (${laterTurns})`),
    );
  }

  function drawAbout(about) {
    thread = about;
    fill(
      heading,
      h("h1", { dir: "auto" }, thread.preview || "(no message)"),
      badge(thread.status),
      thread.awaits_approval && badge("waiting", "awaits approval"),
      button("Delete thread", deleteThread, { symbol: "trash", "data-key": "delete" }),
    );
    fill(facts, threadFacts(thread));
    facts.hidden = false;
  }

  const act = (method, path) => call(method, path).catch((error) => void toast(error.message));

  async function cancel(turn) {
    const done = await act("POST", `turns/${turn.id}/cancel`);
    if (done) toast(done.cancelled ? "The turn is cancelled." : "The turn had already ended.");
    await load();
  }

  async function deleteTurn(turn) {
    const consequence = "Its prompt, answer and files go for good, from every fork too. The agent will no longer know of it.";
    if (!(await confirmDanger(`Delete turn ${turn.depth}?`, consequence, "Delete"))) return;
    if (await act("DELETE", `turns/${turn.id}`)) toast("The turn is deleted.");
    await load({ until: turn.id });
    cards.get(turn.depth).element.focus();
  }

  async function deleteThread() {
    const kept = thread.forks.length ? " Turns that its forks stand on stay." : "";
    const consequence = `Its own turns and their files go for good, and a running turn is cancelled.${kept}`;
    if (!(await confirmDanger("Delete this thread?", consequence, "Delete"))) return;
    const done = await act("DELETE", `threads/${id}`);
    if (!done) return;
    toast(done.gone ? "The thread is deleted." : "What is left of the thread is what its forks stand on.");
    if (done.gone) location.replace(threadsLink());
    else await load({});
  }

  load().then(() => transcript.querySelector(".sought")?.focus());
  return page;
}
