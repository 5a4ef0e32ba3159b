// One turn of the chat, drawn from the same events that any caller gets.

import { fill, h } from "../shared/dom.js";
import { threadLink } from "../shared/links.js";
import {
  caution,
  cutOff,
  decision,
  failure,
  offer,
  outputItem,
  said,
  timings,
  toolOutput,
} from "../shared/messages.js";
import { badge, button } from "../shared/widgets.js";
import { isQuestion, Questions } from "./questions.js";
import { isTerminal } from "./stream.js";

const TEXT_DELTAS = [
  "response.output_text.delta",
  "response.refusal.delta",
  "response.reasoning_summary_text.delta",
];
const DISCONNECTED = "The connection was lost, but the turn may still be running. Connecting again…";
const MAY_HAVE_RUN = {
  approved: "The tool that you approved may have run before the turn ended. Check before you ask for it again.",
  other: "The agent's tools may have run before the turn ended. Nothing that they did is undone.",
};

/** What the operator sent: words and files, or answers. */
export const sent = (message) =>
  message.answers?.map((it) => ("output" in it ? toolOutput(it) : decision(it))) ?? said(message);

export class Reply {
  #items = h("div.items");
  #after = h("div.items");
  #facts = h("span.facts", badge("in_progress"));
  #links = h("span.actions");
  #progress = new Set(); // the indexes of reasoning items that are reports of progress
  #stillWaits = false;
  #response = null; // as it ended
  #error = null;
  #isLost = false;
  #turn;
  #questions;
  #onRepeat;
  #onAnswer;

  constructor(turn, { onInspect, onRepeat, onAnswer }) {
    this.#turn = turn;
    this.#questions = new Questions(onAnswer);
    this.#onRepeat = onRepeat;
    this.#onAnswer = onAnswer;
    const { message, request } = turn;
    this.element = h(
      "article.turn",
      sent(message),
      offer({ ...request.body, ...request.body.text }),
      this.#items,
      this.#after,
      h("footer", this.#facts, this.#links),
    );
    this.#links.append(button("Inspect", onInspect, { kind: "quiet", symbol: "exchange" }));
  }

  /** Whether it has approval requests or calls. */
  get asks() {
    return this.#questions.any;
  }

  /** Whether it failed so early that an earlier turn's questions can still be answered. */
  get changedNothing() {
    return this.#stillWaits && !this.asks;
  }

  /** Takes any line of the stream. */
  hear({ event, progress, still_waits: stillWaits, connected, anew, lost }) {
    if (anew) this.#forgetOutput();
    if (event) this.#hearEvent(event);
    if (progress != null) this.#progress.add(progress);
    if (stillWaits) this.#stillWaits = true;
    if (connected != null) fill(this.#after, !connected && h("div.notice", h("p", DISCONNECTED)));
    if (lost) {
      this.#isLost = true;
      this.#error = { title: "The turn can no longer be read", code: lost.code, message: lost.message };
    }
  }

  /** The engine is told to stop before the turn ends, which takes seconds if it does not answer. */
  setStopping(stopping) {
    if (this.#response) return;
    fill(this.#facts, stopping ? badge("waiting", "stopping the engine") : badge("in_progress"));
  }

  /** `stored` has what only an operator is told: the timings, and the engine's own words about a failure. */
  finish(stored) {
    const { message, stream } = this.#turn;
    const { id, threadId, ignored } = stream;
    const { status, incomplete_details: details } = (this.#response ??= {});
    const problem = stored?.failure ?? this.#error;
    const wasCutShort = status === "cancelled" || problem?.code === "turn_interrupted";
    const approved = message.answers?.some((it) => it.approve);
    fill(
      this.#after,
      problem && failure(problem),
      details && cutOff(details.reason),
      wasCutShort && caution(approved ? MAY_HAVE_RUN.approved : MAY_HAVE_RUN.other),
      this.#questions.sendButton(),
    );
    fill(
      this.#facts,
      ["cancelled", "incomplete"].includes(status) && badge(status),
      stored && timings(stored),
      ignored && h("span", `had no effect: ${ignored}`),
    );
    // An approval or a tool's output works once, unless the engine never took it. A lost turn may still run.
    if (message.answers ? this.changedNothing : !this.#isLost) {
      const attributes = { kind: "quiet", symbol: "again", "data-last": true };
      this.#links.append(button(message.answers ? "Send again" : "Regenerate", this.#onRepeat, attributes));
    }
    if (!threadId) return;
    this.#links.append(
      h("a.button.quiet", { href: threadLink(threadId, id.replace("resp_", "")) }, "Open thread"),
    );
  }

  #forgetOutput() {
    fill(this.#items);
    this.#progress.clear();
    this.#questions = new Questions(this.#onAnswer);
  }

  #hearEvent(event) {
    const element = this.#items.children[event.output_index];
    if (event.type === "response.output_item.added") this.#items.append(this.#draw(event));
    else if (TEXT_DELTAS.includes(event.type)) write(element.querySelector(".text"), event.delta);
    else if (event.type === "response.output_item.done") {
      const controls = isQuestion(event.item) && this.#questions.add(event.item);
      element.replaceWith(Object.assign(this.#draw(event, controls), { open: element.open }));
    } else if (event.type === "error") this.#error = event;
    else if (isTerminal(event)) this.#response = event.response;
  }

  #draw({ item, output_index: index }, controls) {
    const [part = {}] = item.content ?? item.summary ?? [];
    const shown = {
      ...item,
      text: part.text ?? part.refusal ?? "",
      refusal: part.type === "refusal",
      annotations: part.annotations,
      json: part.type === "output_text" && Boolean(this.#turn.request.body.text),
      progress: this.#progress.has(index),
      error: item.error?.content,
    };
    return outputItem(shown, controls);
  }
}

/** Into one text node: thousands of them would be slow to lay out. */
function write(element, text) {
  if (element.firstChild) element.firstChild.appendData(text);
  else element.append(text);
}
