// The panel beside the chat: a turn's exchange with the engine, or its request as code.

import { fill, h } from "../shared/dom.js";
import { button, copy, emptyState } from "../shared/widgets.js";
import { curl, python } from "./snippets.js";

const TABS = { Exchange: null, curl, Python: python };
const WORKS_ONCE =
  "An approval or a tool's output works once. If the engine took this one, running it again gives a 400: " +
  "run the request that asked for it, and put in the new ids.";

export function inspector() {
  let turn = null;
  let tab = "Exchange";
  const body = h("div.scroll", { tabindex: 0, role: "group", "aria-label": "Details of the turn" });
  const caption = h("span.muted");
  const tabs = Object.keys(TABS).map((name) =>
    h("button", { type: "button", onclick: () => draw(name) }, name),
  );

  function draw(chosen = tab) {
    tab = chosen;
    tabs.forEach((it) => (it.ariaPressed = it.textContent === tab));
    caption.textContent = turn ? `Turn ${turn.number}` : "";
    if (!turn) {
      const advice =
        "Each turn shows here: what the engine was sent, its raw events, and the OpenAI events that they became.";
      fill(body, emptyState("exchange", "Nothing sent yet", h("p", advice)));
    } else {
      fill(body, TABS[tab] ? snippet(TABS[tab](turn.request), turn) : turn.exchange.element);
    }
    body.scrollTop = 0;
  }

  draw();
  return {
    element: h(
      "section.inspector",
      { "aria-label": "Inspector" },
      h("header", h("div.segments", tabs), caption),
      body,
    ),
    show(chosen) {
      turn = chosen;
      draw();
    },
  };
}

function snippet(code, { request: { key }, message }) {
  const advice = h(
    "p.muted",
    "Set ",
    h("code", "ADAPTER_KEY"),
    key.takes_jwt ? " to a JWT for the key " : " to the secret of the key ",
    h("code", key.name),
    ".",
  );
  // The copy has every byte of a file. The page need not.
  const shown = code.replace(/(;base64,[\w+/]{32})[\w+/=]+/g, "$1…");
  return h(
    "div.snippet",
    h(
      "div.row",
      advice,
      button("Copy", () => copy(code), { symbol: "copy" }),
    ),
    message.answers && h("div.notice", h("p", WORKS_ONCE)),
    h("pre", shown),
  );
}
