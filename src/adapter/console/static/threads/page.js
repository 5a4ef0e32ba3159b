// One thread: its transcript, kept current while a turn runs, and what an operator can do to it.

import { call, later } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { plural } from "../shared/format.js";
import { threadsLink } from "../shared/links.js";
import { badge, button, confirmDanger, emptyState, errorState, toast } from "../shared/widgets.js";
import { threadFacts } from "./facts.js";
import { turnCard } from "./turn.js";

const RUNNING_REFRESH_SECONDS = 1;
const IDLE_REFRESH_SECONDS = 10;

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

  async function load(which) {
    try {
      const { turns, ...about } = await call("GET", `threads/${id}`, { query: which, signal });
      const changed = JSON.stringify(about) !== JSON.stringify(thread);
      if (changed) drawAbout(about);
      // News that does not join on to what is shown would leave a gap in it.
      const news = which.from && !cards.has(turns[0]?.depth) ? [] : turns.filter(remember);
      if (changed || news.length) drawTurns();
      fill(problem);
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === 404)
        return fill(page, back, emptyState("search", "Thread not found", h("p", error.message)));
      fill(
        problem,
        errorState(error, () => load(which)),
      );
      if (!thread) return fill(transcript);
    }
    clearTimeout(timer);
    const pause = thread.status === "in_progress" ? RUNNING_REFRESH_SECONDS : IDLE_REFRESH_SECONDS;
    timer = later(pause, signal, () => load({ from: thread.head_depth }));
  }

  /** Whether the turn has changed. Its new card has the same parts open as its old one. */
  function remember(turn) {
    const json = JSON.stringify(turn);
    const old = cards.get(turn.depth);
    if (old?.json === json) return false;
    const element = turnCard(turn, thread.id, { onCancel: cancel, onDelete: deleteTurn });
    element.classList.toggle("sought", turn.id === query.turn);
    for (const kind of [".step", ".more"]) {
      const parts = element.querySelectorAll(kind);
      old?.element.querySelectorAll(kind).forEach((part, at) => parts[at] && (parts[at].open = part.open));
    }
    cards.set(turn.depth, { turn, json, element });
    return true;
  }

  function drawTurns() {
    const shown = [...cards.values()].filter(({ turn }) => turn.depth <= thread.head_depth);
    shown.sort((a, b) => a.turn.depth - b.turn.depth);
    const [first, last] = [shown[0].turn, shown.at(-1).turn];
    const showEarlier = () => load({ until: first.parent_id }).then(() => focusTurn(first.depth - 1));
    const unshown = thread.head_depth - last.depth;
    fill(
      transcript,
      first.parent_id && button(`Show earlier turns (${first.depth - 1})`, showEarlier),
      shown.map(({ element }) => element),
      unshown > 0 && button(`Skip to the end (${plural(unshown, "later turn")})`, showEnd),
    );
  }

  const focusTurn = (depth) => cards.get(depth)?.element.focus();

  async function showEnd() {
    cards.clear();
    await load({});
    focusTurn(thread.head_depth);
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
    await load({ until: turn.id });
  }

  async function deleteTurn(turn) {
    const consequence =
      "Its prompt, answer and files go for good, from every fork too. The agent will no longer know of it.";
    if (!(await confirmDanger(`Delete turn ${turn.depth}?`, consequence, "Delete"))) return;
    if (await act("DELETE", `turns/${turn.id}`)) toast("The turn is deleted.");
    await load({ until: turn.id });
    focusTurn(turn.depth);
  }

  async function deleteThread() {
    const kept = thread.forks.length ? " Turns that its forks stand on stay." : "";
    const consequence = `Its own turns and their files go for good, and a running turn is cancelled.${kept}`;
    if (!(await confirmDanger("Delete this thread?", consequence, "Delete"))) return;
    const done = await act("DELETE", `threads/${id}`);
    if (!done) return;
    toast(done.gone ? "The thread is deleted." : "What is left of the thread is what its forks stand on.");
    if (done.gone) location.replace(threadsLink());
    else await showEnd();
  }

  load({ turn: query.turn }).then(() => {
    const sought = transcript.querySelector(".sought");
    if (sought) sought.focus();
    else if (["failed", "in_progress"].includes(thread?.status)) focusTurn(thread.head_depth);
  });
  return page;
}
