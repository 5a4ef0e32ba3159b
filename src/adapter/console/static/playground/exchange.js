// One turn's exchange with its engine, row by row, beside the OpenAI events that each row became.

import { h } from "../shared/dom.js";
import { pretty } from "../shared/format.js";

const MOST_EVENTS = 5000;
const LINE_CHARACTERS = 300;

export class Exchange {
  #rows = [];
  #at = 0; // the row that made the latest event
  #nextEvent = 0;
  #opening = { first: 0, made: h("div.made") };

  constructor() {
    this.element = h(
      "div.exchange",
      h("div.row.heads", h("div", "Engine"), h("div", "OpenAI events")),
      h("div.row", h("div.side.muted", "The turn is accepted and stored."), this.#opening.made),
    );
  }

  /** Takes any line of the stream. */
  hear({ row, event, connected, anew }) {
    if (anew) {
      this.#addRow({ kind: "anew", index: this.#rows.length });
      [this.#at, this.#nextEvent] = [this.#rows.length, 0];
    }
    if (row) this.#addRow(row);
    if (event) this.#addEvent(event);
    if (connected) this.#addRow({ kind: "resumed", index: this.#rows.length, first_event: this.#nextEvent });
  }

  /** A row that has grown comes again. */
  #addRow(row) {
    const side = h("div.side", SIDES[row.kind](row));
    const known = this.#rows[row.index];
    if (known) {
      known.side.replaceWith(side);
      known.side = side;
      return;
    }
    const made = h("div.made");
    this.#rows[row.index] = { side, made, first: row.first_event };
    this.element.append(h(`div.row.${row.kind}`, side, made));
  }

  #addEvent(event) {
    const number = event.sequence_number;
    this.#nextEvent = number + 1;
    while (this.#rows[this.#at]?.first <= number) this.#at += 1;
    const { made } = this.#rows[this.#at - 1] ?? this.#opening;
    if (number === MOST_EVENTS) made.append(h("p.muted", "Later deltas are not listed."));
    if (number >= MOST_EVENTS && "delta" in event) return;
    const delta = "delta" in event && h("span.delta", JSON.stringify(event.delta.slice(0, LINE_CHARACTERS)));
    const summary = [h("span.number", String(number)), h("span.line", event.type, " ", delta)];
    made.append(expandable(summary, () => JSON.stringify(event, null, 2)));
  }
}

const SIDES = {
  request: (row) => [
    expandable([h("span.tag", "sent"), h("span.line", row.text)], () => headerLines(row)),
    row.body && h("pre", { tabindex: 0 }, pretty(row.body)),
    outcomes(row),
  ],
  reply: (row) => [
    expandable([h("span.tag", "reply"), h("span.line", row.text)], () => headerLines(row)),
    outcomes(row),
  ],
  frame: (row) => [
    row.text && expandable(h("span.line", row.text.slice(0, LINE_CHARACTERS)), () => prettyFrame(row.text)),
    outcomes(row),
  ],
  cut: () => h("span.muted", "The engine's later events are not listed."),
  resumed: () => h("span.muted", "The stream was resumed. The engine's side is not listed from here on."),
  anew: () => h("span.muted", "Those events no longer hold, so the stream is read again from its start."),
  end: (row) => h("span.muted", `The turn ends: ${row.text}.`),
};

function outcomes({ rules, events, unmatched }) {
  const notes = [...rules.map((rule) => `rule ${rule}`), ...events];
  return [
    notes.map((note) => h("div.outcome.line", note.slice(0, LINE_CHARACTERS))),
    unmatched && h("div.outcome.nothing", "gave nothing"),
  ];
}

/** An event that has a name begins with it. */
function prettyFrame(text) {
  const [name] = text.match(/^[^\s"{[]+: /) ?? [""];
  return name + pretty(text.slice(name.length));
}

function headerLines({ text, headers }) {
  return [text, ...Object.entries(headers).map(([name, value]) => `${name}: ${value}`)].join("\n");
}

/** The content is made when it is first opened, since most of thousands never are. */
function expandable(summary, content) {
  const details = h("details", h("summary", summary));
  details.addEventListener("toggle", () => details.append(h("pre", content())), { once: true });
  return details;
}
