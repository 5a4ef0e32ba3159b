// The playground: which turns the chat holds, and what sending, stopping and regenerating do to them.

import { call, deadline, insist, pause, refreshSession } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { plural } from "../shared/format.js";
import { confirmDanger, emptyState, toast } from "../shared/widgets.js";
import { composer } from "./composer.js";
import { deliver, UnknownFate } from "./delivery.js";
import { Exchange } from "./exchange.js";
import { inputOf } from "./input.js";
import { inspector } from "./inspector.js";
import { Reply, sent } from "./reply.js";
import { settings } from "./settings.js";

const NEAR_THE_END = 80;
const GONE = "The turn that this message would follow was deleted, or has expired.";
const IN_DOUBT = "No reply came, but the request may have arrived. Finding out what became of it…";
const STOPPING_IN_DOUBT = "The request may have arrived. It will be stopped as soon as the adapter answers…";
const LEFT_WAITING = "The agent waits for an answer in this chat. In a new chat you can no longer give it.";
// By then a stream that still works has brought the end of a turn that was cancelled.
const LAST_EVENT_SECONDS = 2;

/** Gives the function that shows it. Its chat outlasts a look at another page. */
export function playground(session) {
  let turns = [];
  let running = null; // aborts to stop the turn, from when it is sent until it has ended
  let unknownFate = null; // once it is set, any further turn could fork round one that the chat lacks
  let shown = null; // aborts when another page is opened
  let frame = null;
  const log = h("div.scroll.log", { role: "log", "aria-label": "Chat", tabindex: 0 });
  const panel = inspector();
  const choices = settings(session, { onNewChat, onOwnerChange });
  const box = composer(session, {
    onSend: (message) => send(message, turns, true),
    onStop: stop,
  });

  function show(kept) {
    turns = kept;
    const advice = "It goes through the public API as the chosen key, so that key's rules and limits apply.";
    const empty = () => emptyState("chat", "Send the agent a message", h("p", advice));
    fill(log, turns.length ? turns.map((turn) => turn.reply.element) : empty());
    inspect(turns.at(-1));
    markOpenQuestions();
  }

  /** The turn whose questions can be answered, if it has any. */
  const current = () => turns.findLast((turn) => !turn.reply.changedNothing);

  function markOpenQuestions() {
    const open = current();
    turns.forEach((turn) => turn.reply.element.classList.toggle("open", turn === open));
  }

  async function mayLeave() {
    if (unknownFate || !current()?.reply.asks) return true;
    return confirmDanger("Leave this chat?", LEFT_WAITING, "Start a new chat", shown);
  }

  function clear() {
    unknownFate = null;
    log.classList.remove("held");
    box.complain(null);
    show([]);
    choices.relist(false);
  }

  async function onNewChat() {
    if (!(await mayLeave())) return;
    clear();
    box.focus();
    refreshSession();
  }

  /** Takes out the turns that have been deleted since they were sent. */
  async function dropDeleted() {
    const isGone = (turn) =>
      call("GET", `turns/${turn.stream.id}`).then(
        () => null,
        (error) => error.code === "response_not_found" && turn,
      );
    const gone = (await Promise.all(turns.map(isGone))).filter((turn) => turns.includes(turn));
    if (!gone.length) return;
    show(turns.filter((turn) => !gone.includes(turn)));
    toast(
      turns.length ? `This chat has lost ${plural(gone.length, "deleted turn")}.` : "This chat was deleted.",
    );
  }

  async function onOwnerChange() {
    if (!(await mayLeave())) return choices.putBack();
    if (turns.length) toast("This is a new chat: a thread belongs to one agent, key and user.");
    clear();
  }

  function inspect(chosen) {
    turns.forEach((turn) => turn.reply.element.classList.toggle("inspected", turn === chosen));
    panel.show(chosen);
  }

  function setRunning(stopper) {
    running = stopper;
    log.ariaBusy = Boolean(running);
    log.classList.toggle("held", Boolean(running || unknownFate));
    choices.lock(Boolean(running));
    box.setRunning(Boolean(running));
  }

  /** Sends `message` as the turn after those in `before`. A refusal leaves the chat as it was. */
  async function send(message, before, typed = false) {
    if (running) return;
    if (unknownFate) return box.complain(unknownFate);
    box.focus();
    if (choices.isChanging()) return;
    box.complain(null);
    if (typed) box.set(null);
    setRunning(new AbortController());
    try {
      await follow(await begin(message, before, running.signal), before, running.signal);
    } catch (error) {
      const label = error.code && error.status ? `Refused with ${error.status} ${error.code}. ` : "";
      if (error instanceof UnknownFate) unknownFate = error;
      if (typed) box.set(message);
      if (error.code !== "response_not_found") return box.complain({ message: label + error.message });
      await dropDeleted();
      const advice = turns.length ? "go on from the turn before it" : "start a new chat";
      box.complain({ message: `${GONE} Send a message to ${advice}.` });
    } finally {
      setRunning(null);
    }
  }

  async function begin(message, before, stopped) {
    const { agent, key, fields } = choices.read();
    const previous = before.at(-1);
    const body = {
      model: agent,
      input: await inputOf(message),
      previous_response_id: previous?.stream.id,
      ...fields,
      stream: true,
    };
    // A thread keeps its vars until a request replaces them, even those of a turn that failed.
    if (previous) body.vars ??= {};
    const request = { agent, key, body };

    const note = h("p");
    const doubt = h("article.turn.doubt", sent(message), h("div.notice", note));
    const explain = () => (note.textContent = stopped.aborted ? STOPPING_IN_DOUBT : IN_DOUBT);
    stopped.addEventListener("abort", explain);
    function onDoubt() {
      explain();
      if (doubt.parentElement) return;
      log.append(doubt);
      log.scrollTop = log.scrollHeight;
    }
    try {
      return { message, request, stream: await deliver(request, stopped, onDoubt) };
    } finally {
      doubt.remove();
    }
  }

  async function follow(turn, before, stopped) {
    turn.number = (before.at(-1)?.number ?? 0) + 1;
    turn.exchange = new Exchange();
    turn.reply = new Reply(turn, {
      onInspect: () => (inspect(turn), panel.element.scrollIntoView({ block: "nearest" })),
      onRepeat: () => send(turn.message, turns.slice(0, -1)),
      onAnswer: (answers) => send({ answers }, turns),
    });
    show([...before, turn]);
    log.scrollTop = log.scrollHeight;
    if (stopped.aborted) cancel(turn);
    else stopped.addEventListener("abort", () => cancel(turn));
    for await (const lines of turn.stream.batches()) {
      keepTheEnd();
      for (const line of lines) {
        turn.exchange.hear(line);
        turn.reply.hear(line);
      }
    }
    const stored = await call("GET", `turns/${turn.stream.id}`, { signal: deadline() }).catch(() => null);
    keepTheEnd();
    turn.reply.finish(stored);
    markOpenQuestions();
  }

  /** Called before a change. It measures once a frame, since each time lays the whole chat out. */
  function keepTheEnd() {
    if (frame) return;
    const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < NEAR_THE_END;
    frame = requestAnimationFrame(() => {
      frame = null;
      if (atEnd) log.scrollTop = log.scrollHeight;
    });
  }

  function stop() {
    box.focus();
    running?.abort();
  }

  /** A Stop holds until the adapter has taken it, through a lost connection or a new sign-in. */
  async function cancel({ stream, reply }) {
    reply.setStopping(true);
    try {
      await insist((options) => call("POST", `turns/${stream.id}/cancel`, options));
    } catch (error) {
      reply.setStopping(false);
      if (error.code !== "response_not_found") return box.complain(error);
    }
    await pause(LAST_EVENT_SECONDS);
    stream.hangUp();
  }

  function onEscape({ key, isComposing, repeat }) {
    const meant = key === "Escape" && !isComposing && !repeat && !document.querySelector("dialog[open]");
    if (meant && running) stop();
  }

  clear();
  const chat = h("section.chat", { "aria-label": "Playground" }, choices.element, log, box.element);
  const page = h("div.playground", h("h1.unseen", "Playground"), chat, panel.element);
  for (const part of [log, box.element]) part.addEventListener("click", dropSecondClick, { capture: true });
  return ({ signal }) => {
    shown = signal;
    addEventListener("keydown", onEscape, { signal });
    addEventListener("session", () => choices.relist(Boolean(turns.length || running)), { signal });
    refreshSession();
    dropDeleted();
    requestAnimationFrame(() => (log.scrollTop = log.scrollHeight));
    return page;
  };
}

/** A first click can put another button under the pointer, such as the next request's Approve. */
function dropSecondClick(event) {
  if (event.detail > 1 && event.target.closest("button")) event.stopPropagation();
}
