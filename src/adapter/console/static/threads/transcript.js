// The turns of a thread that are shown, and the buttons that show more of them.

import { fill, h, patch } from "../shared/dom.js";
import { plural } from "../shared/format.js";
import { button } from "../shared/widgets.js";
import { turnCard } from "./turn.js";

const TURNS_PER_PAGE = 30;

/**
 * `sought` names the turn to mark, by its id or its depth. `load` fetches a range of turns, and brings them
 * to `draw`. `actions` are those of a turn's card.
 */
export function transcript(sought, load, actions) {
  const element = h("div.transcript", h("p.muted", "Loading…"));
  const cards = new Map(); // by depth: the turn's JSON and its element
  const depths = () => [...cards.keys()].sort((a, b) => a - b);
  const pageFrom = (from) => ({ from, to: from + TURNS_PER_PAGE - 1 });
  const focus = (depth) => cards.get(depth)?.element.focus();
  let headDepth = 0;

  function remember(turn, threadId) {
    const json = JSON.stringify(turn);
    const old = cards.get(turn.depth);
    if (old?.json === json) return;
    const card = turnCard(turn, threadId, actions);
    card.classList.toggle("sought", turn.id === sought.turn || turn.depth === Number(sought.depth));
    cards.set(turn.depth, { json, element: old ? patch(old.element, card) : card });
  }

  function draw(thread, turns) {
    headDepth = thread.head_depth;
    // Turns that do not join on to those that are shown take their place, so that there is never a gap.
    if (!turns.some(({ depth }) => cards.has(depth - 1) || cards.has(depth) || cards.has(depth + 1))) {
      cards.clear();
    }
    for (const depth of cards.keys()) if (depth > headDepth) cards.delete(depth);
    for (const turn of turns) remember(turn, thread.id);
    const shown = depths();
    const [before, after] = [shown[0] - 1, headDepth - shown.at(-1)];
    const more = (label, range, depth) =>
      button(label, () => load(range).then(() => focus(depth)), { "data-key": label });
    fill(
      element,
      before > 0 && more(`Show earlier turns (${before})`, { to: before }, before),
      shown.map((depth) => cards.get(depth).element),
      after > 0 &&
        h(
          "div.later",
          more(`Show later turns (${after})`, pageFrom(shown.at(-1) + 1), shown.at(-1) + 1),
          after > TURNS_PER_PAGE && more(`Skip to the end (${plural(after, "later turn")})`, {}, headDepth),
        ),
    );
  }

  return {
    element,
    draw,
    focus,
    /** The range that has the news, if the end is shown. */
    newest() {
      const last = depths().at(-1);
      return last === headDepth ? pageFrom(last) : { from: last, to: last };
    },
    /** Ranges that cover what is shown. */
    ranges() {
      const shown = depths();
      return shown
        .filter((_, at) => at % TURNS_PER_PAGE === 0)
        .map((from) => ({ from, to: Math.min(pageFrom(from).to, shown.at(-1)) }));
    },
  };
}
