// The playground: which turns the chat holds, and what sending, stopping and regenerating do to them.

import { call, refreshSession } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { plural } from "../shared/format.js";
import { emptyState, toast } from "../shared/widgets.js";
import { composer } from "./composer.js";
import { Exchange } from "./exchange.js";
import { inspector } from "./inspector.js";
import { Reply } from "./reply.js";
import { settings } from "./settings.js";
import { inputOf, start } from "./wire.js";

const NEAR_THE_END = 80;
const GONE = "The turn that this message would follow was deleted, or has expired.";

/** Gives the function that shows it. Its chat outlasts a look at another page. */
export function playground(session) {
  let turns = [];
  let running = null; // resolves to the running turn's stream, once it is accepted
  let frame = null;
  const log = h("div.scroll.log", { role: "log", "aria-label": "Chat", tabindex: 0 });
  const panel = inspector();
  const choices = settings(session, { onNewChat, onOwnerChange });
  const box = composer(session, {
    onSend: (message) => send(message, turns, true),
    onStop: stop,
  });

  function show(shown) {
    turns = shown;
    const advice = "It goes through the public API as the chosen key, so that key's rules and limits apply.";
    const empty = () => emptyState("chat", "Send the agent a message", h("p", advice));
    fill(log, turns.length ? turns.map((turn) => turn.reply.element) : empty());
    inspect(turns.at(-1));
  }

  function clear() {
    box.complain(null);
    show([]);
    choices.relist(false);
  }

  function onNewChat() {
    clear();
    box.focus();
    refreshSession();
  }

  /** Takes out the turns that have been deleted since they were sent. */
  async function dropDeleted() {
    const isGone = (turn) =>
      call("GET", `turns/${turn.id}`).then(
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

  function onOwnerChange() {
    if (turns.length) toast("This is a new chat: a thread belongs to one agent, key and user.");
    clear();
  }

  function inspect(chosen) {
    turns.forEach((turn) => turn.reply.element.classList.toggle("inspected", turn === chosen));
    panel.show(chosen);
  }

  function setRunning(accepted) {
    running = accepted;
    log.ariaBusy = Boolean(running);
    choices.lock(Boolean(running));
    box.setRunning(Boolean(running));
  }

  /** Sends `message` as the turn after those in `before`. A refusal leaves the chat as it was. */
  async function send(message, before, typed = false) {
    if (running) return;
    box.complain(null);
    if (typed) box.set(null);
    box.focus();
    setRunning(begin(message, before));
    try {
      await follow(await running, before);
    } catch (error) {
      const label = error.code ? `Refused with ${error.status} ${error.code}. ` : "";
      if (typed) box.set(message);
      if (error.code !== "response_not_found") return box.complain({ message: label + error.message });
      await dropDeleted();
      const advice = turns.length ? "go on from the turn before it" : "start a new chat";
      box.complain({ message: `${GONE} Send a message to ${advice}.` });
    } finally {
      setRunning(null);
    }
  }

  async function begin(message, before) {
    const { agent, key, fields } = choices.read();
    const previous = before.at(-1);
    const body = {
      model: agent,
      input: await inputOf(message),
      previous_response_id: previous?.id,
      ...fields,
      stream: true,
    };
    // A thread keeps its vars until a request replaces them, even those of a turn that failed.
    if (previous) body.vars ??= {};
    const request = { agent, key, body };
    return { message, request, ...(await start(request)) };
  }

  async function follow(turn, before) {
    turn.number = (before.at(-1)?.number ?? 0) + 1;
    turn.exchange = new Exchange();
    turn.reply = new Reply(turn, {
      onInspect: () => (inspect(turn), panel.element.scrollIntoView({ block: "nearest" })),
      onRepeat: () => send(turn.message, turns.slice(0, -1)),
      onAnswer: (answers) => send({ answers }, turns),
    });
    show([...before, turn]);
    log.scrollTop = log.scrollHeight;
    for await (const lines of turn.batches) {
      keepTheEnd();
      for (const line of lines) {
        turn.exchange.hear(line);
        turn.reply.hear(line);
      }
    }
    const stored = await call("GET", `turns/${turn.id}`).catch(() => null);
    keepTheEnd();
    turn.reply.finish(stored);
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

  async function stop() {
    box.focus();
    const turn = await running?.catch(() => null);
    if (!turn) return;
    box.complain(null);
    turn.reply.setStopping(true);
    await call("POST", `turns/${turn.id}/cancel`).catch((error) => {
      turn.reply.setStopping(false);
      box.complain(error);
    });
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
