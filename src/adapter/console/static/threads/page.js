// One thread: its transcript, kept current while it is in view, and what an operator can do to it.

import { call, later, session } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { threadsLink } from "../shared/links.js";
import { button, confirmDanger, emptyState, errorState, toast } from "../shared/widgets.js";
import { keptForForks, ofThreadDelete, ofTurnDelete } from "./consequences.js";
import { threadFacts, threadName, threadStatus } from "./facts.js";
import { transcript } from "./transcript.js";

const RUNNING_REFRESH_SECONDS = 1;
const IDLE_REFRESH_SECONDS = 10;

export function threadPage({ query, list }, id) {
  const heading = h("div.heading");
  const problem = h("div");
  const kept = h("div");
  const sought = { turn: query.turn, depth: query.depth };
  const turns = transcript(sought, load, { onCancel: onceAtATime(cancel), onDelete: onceAtATime(deleteTurn) });
  const onDeleteThread = onceAtATime(deleteThread);
  const facts = h("aside.card", { "aria-label": "About the thread", hidden: true });
  const back = h("a.back", { href: list?.address ?? threadsLink(), onclick: goBack }, "← Threads");
  const page = h("div.page", back, heading, problem, kept, h("div.thread", turns.element, facts));
  let present = null; // aborts when the page is left
  let thread = null;
  let timer = null;
  let loading = Promise.resolve();

  function goBack(event) {
    if (!list || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    list.show();
  }

  const tellLists = (news) => dispatchEvent(new CustomEvent("thread-news", { detail: news }));

  /** Fetches a range of turns, or else the news. One at a time, so that a late reply undoes nothing. */
  function load(range) {
    const signal = present;
    return (loading = loading.then(() => fetchAndDraw(range ?? turns.newest(), signal)));
  }

  async function fetchAndDraw(range, signal) {
    const read = (query) => call("GET", `threads/${encodeURIComponent(id)}`, { query, signal });
    try {
      const { turns: found, ...about } = await read(range);
      // A delete, here or elsewhere, raises the epoch. Any turn that is shown may be the one.
      const stale = thread && about.epoch !== thread.epoch ? turns.ranges() : [];
      for (const shown of stale) drawTurns(about, (await read(shown)).turns);
      if (JSON.stringify(about) !== JSON.stringify(thread)) drawAbout(about);
      drawTurns(about, found);
      fill(problem);
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === 404) return drawGone(error);
      fill(
        problem,
        errorState(error, () => load(range)),
      );
      if (!thread) return fill(turns.element);
    }
    clearTimeout(timer);
    const pause = thread.status === "in_progress" ? RUNNING_REFRESH_SECONDS : IDLE_REFRESH_SECONDS;
    timer = later(pause, signal, () => load());
  }

  function drawTurns(about, found) {
    turns.draw(about, found);
    const deletedTurns = found.filter((turn) => turn.status === "deleted").map((turn) => turn.id);
    if (deletedTurns.length) tellLists({ deletedTurns });
  }

  function drawAbout(about) {
    thread = about;
    const remove = button("Delete thread", () => onDeleteThread(thread), { symbol: "trash", "data-key": "delete" });
    fill(
      heading,
      h("h1", { dir: "auto" }, threadName(thread)),
      threadStatus(thread),
      h("span.actions", session.may_change && !thread.is_deleted && remove),
    );
    fill(kept, thread.is_deleted && h("div.notice", h("p", keptForForks(thread))));
    fill(facts, threadFacts(thread));
    facts.hidden = false;
    tellLists({ changed: [about] });
  }

  function drawGone(error) {
    fill(page, back, emptyState("search", "Thread not found", h("p", error.message)));
    tellLists({ gone: [id] });
  }

  const act = (method, path) => call(method, path).catch((error) => void toast(error.message));
  const reload = ({ depth }) => load({ from: depth, to: depth });

  async function cancel(turn) {
    const done = await act("POST", `turns/${turn.id}/cancel`);
    if (done) toast(done.cancelled ? "The turn is cancelled." : "The turn had already ended.");
    await reload(turn);
  }

  async function deleteTurn(turn) {
    const consequence = ofTurnDelete(thread, turn);
    if (!(await confirmDanger(`Delete turn ${turn.depth}?`, consequence, "Delete", present))) return;
    const done = await act("DELETE", `turns/${turn.id}`);
    if (done) {
      toast("The turn is deleted.");
      tellLists({ ...done, deletedTurns: [turn.id] });
    }
    await reload(turn);
    turns.focus(turn.depth);
  }

  async function deleteThread() {
    const signal = present;
    const title = thread.parent_id ? "Delete this fork?" : "Delete this thread?";
    if (!(await confirmDanger(title, ofThreadDelete(thread), "Delete", signal))) return;
    const done = await act("DELETE", `threads/${encodeURIComponent(id)}`);
    if (!done) return;
    tellLists(done);
    const isGone = done.gone.includes(id);
    toast(isGone ? "The thread is deleted." : "What is left of the thread is what its forks stand on.");
    if (!isGone) return load({});
    if (signal.aborted) return;
    if (list) list.show({ replace: true });
    else location.replace(threadsLink());
  }

  async function firstLoad() {
    await load(sought);
    const marked = turns.element.querySelector(".sought");
    if (marked) marked.focus();
    else if (["failed", "in_progress"].includes(thread?.status)) turns.focus(thread.head_depth);
  }

  return (signal) => {
    present = signal;
    if (thread) load();
    else firstLoad();
    return page;
  };
}

/** Ignores a click while the last one on the same turn or thread is still being carried out. */
function onceAtATime(action) {
  const busy = new Set();
  return (subject) => {
    if (busy.has(subject.id)) return;
    busy.add(subject.id);
    action(subject).finally(() => busy.delete(subject.id));
  };
}
