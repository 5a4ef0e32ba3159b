// One turn of the chat, drawn from the same events that any caller gets.

import { fill, h } from "../shared/dom.js";
import { threadLink } from "../shared/links.js";
import { decision, failure, outputItem, said, timings } from "../shared/messages.js";
import { badge, button } from "../shared/widgets.js";

const TEXT_DELTAS = [
  "response.output_text.delta",
  "response.refusal.delta",
  "response.reasoning_summary_text.delta",
];
const TERMINAL = ["response.completed", "response.incomplete", "response.failed"];

export class Reply {
  #items = h("div.items");
  #problem = h("div");
  #facts = h("span.facts", badge("in_progress"));
  #links = h("span.actions");
  #asked = new Map(); // for each approval request's id, the answer once it is given
  #status = null;
  #error = null;

  constructor(message, { onInspect, onRegenerate, onAnswer }) {
    Object.assign(this, { message, onRegenerate, onAnswer });
    this.element = h(
      "article.turn",
      message.approvals ? message.approvals.map(decision) : said(message),
      this.#items,
      this.#problem,
      h("footer", this.#facts, this.#links),
    );
    this.#links.append(button("Inspect", onInspect, { kind: "quiet", symbol: "exchange" }));
  }

  hear(event) {
    const element = this.#items.children[event.output_index];
    if (event.type === "response.output_item.added") this.#items.append(this.#draw(event.item));
    else if (TEXT_DELTAS.includes(event.type)) write(element.querySelector(".text"), event.delta);
    else if (event.type === "response.output_item.done") {
      element.replaceWith(Object.assign(this.#draw(event.item), { open: element.open }));
    } else if (event.type === "error") this.#error = event;
    else if (TERMINAL.includes(event.type)) this.#status = event.response.status;
  }

  /** `stored` has what only an operator is told: the timings, and the engine's own words about a failure. */
  finish({ id, threadId, ignored }, stored) {
    const lost = {
      title: "The connection was lost",
      message: "The turn may still be running. Open its thread.",
    };
    const problem = this.#status ? (stored?.failure ?? this.#error) : lost;
    fill(this.#problem, problem && failure(problem));
    fill(
      this.#facts,
      ["cancelled", "incomplete"].includes(this.#status) && badge(this.#status),
      stored && timings(stored),
      ignored && h("span", `had no effect: ${ignored}`),
    );
    // An approval works once, so the turn that gave it cannot be sent again.
    if (!this.message.approvals) {
      this.#links.append(
        button("Regenerate", this.onRegenerate, { kind: "quiet", symbol: "again", "data-last": true }),
      );
    }
    this.#links.append(
      h("a.button.quiet", { href: threadLink(threadId, id.replace("resp_", "")) }, "Open thread"),
    );
  }

  #draw(item) {
    const text = (item.content ?? item.summary ?? []).map((part) => part.text ?? part.refusal).join("");
    const shown = { ...item, text, error: item.error?.content };
    if (item.type !== "mcp_approval_request") return outputItem(shown);
    this.#asked.set(item.id, null);
    const choices = [true, false].map((approve, chosen) => {
      const choose = () => {
        choices.forEach((choice, at) => (choice.ariaPressed = at === chosen));
        this.#answer(item.id, approve);
      };
      return button(approve ? "Approve" : "Decline", choose, { kind: approve ? "primary" : "plain" });
    });
    return outputItem(shown, h("div.actions", { "data-last": true }, choices));
  }

  /** A response's approval requests are answered together. */
  #answer(id, approve) {
    this.#asked.set(id, { approval_request_id: id, approve });
    const approvals = [...this.#asked.values()];
    if (approvals.every(Boolean)) this.onAnswer(approvals);
  }
}

/** Into one text node: thousands of them would be slow to lay out. */
function write(element, text) {
  if (element.firstChild) element.firstChild.appendData(text);
  else element.append(text);
}
