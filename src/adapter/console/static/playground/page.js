// The playground: which turns the chat holds, and what sending, stopping and regenerating do to them.

import { call } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { emptyState, toast } from "../shared/widgets.js";
import { composer } from "./composer.js";
import { Exchange } from "./exchange.js";
import { inspector } from "./inspector.js";
import { Reply } from "./reply.js";
import { settings } from "./settings.js";
import { inputOf, start } from "./wire.js";

const NEAR_THE_END = 80;

/** Gives the function that shows it. Its chat outlasts a look at another page. */
export function playground(session) {
  let turns = [];
  let running = null; // resolves to the running turn's stream, once it is accepted
  let frame = null;
  const log = h("div.scroll.log", { role: "log", "aria-label": "Chat", tabindex: 0 });
  const panel = inspector();
  const choices = settings(session, { onNewChat: () => (clear(), box.focus()), onOwnerChange });
  const box = composer(session.attachment_bytes, {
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
      box.complain({ message: label + error.message });
      if (typed) box.set(message);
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
    // A thread keeps its vars until a request replaces them, so an emptied field has to say so.
    if (!body.vars && Object.keys(previous?.request.body.vars ?? {}).length) body.vars = {};
    const request = { agent, key, body };
    return { message, request, ...(await start(request)) };
  }

  async function follow(turn, before) {
    turn.number = before.length + 1;
    turn.exchange = new Exchange();
    turn.reply = new Reply(turn.message, {
      onInspect: () => (inspect(turn), panel.element.scrollIntoView({ block: "nearest" })),
      onRegenerate: () => send(turn.message, before),
      onAnswer: (approvals) => send({ approvals }, turns),
    });
    show([...before, turn]);
    log.scrollTop = log.scrollHeight;
    for await (const lines of turn.batches) {
      keepTheEnd();
      for (const { row, event } of lines) {
        if (row) turn.exchange.addRow(row);
        if (event) turn.exchange.addEvent(event);
        if (event) turn.reply.hear(event);
      }
    }
    const stored = await call("GET", `turns/${turn.id}`).catch(() => null);
    keepTheEnd();
    turn.reply.finish(turn, stored);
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
    if (turn) await call("POST", `turns/${turn.id}/cancel`).catch(box.complain);
  }

  clear();
  const chat = h("section.chat", { "aria-label": "Playground" }, choices.element, log, box.element);
  const page = h("div.playground", h("h1.unseen", "Playground"), chat, panel.element);
  return () => {
    requestAnimationFrame(() => (log.scrollTop = log.scrollHeight));
    return page;
  };
}
