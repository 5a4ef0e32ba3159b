// One stored turn in a thread's transcript.

import { session } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { count, dateTime, plural, pretty } from "../shared/format.js";
import { threadLink } from "../shared/links.js";
import { cutOff, decision, failure, offer, outputItem, said, timings, toolOutput } from "../shared/messages.js";
import { badge, button, copyable } from "../shared/widgets.js";

export function turnCard(turn, threadId, { onCancel, onDelete }) {
  const deleted = turn.status === "deleted";
  const inherited = turn.thread_id !== threadId;
  const about = (action) => ({
    kind: "quiet",
    "aria-label": `${action} turn ${turn.depth}`,
    "data-key": action + turn.id,
  });
  return h(
    "article.card.turn",
    { tabindex: -1, "data-key": turn.id, "data-status": turn.status },
    h(
      "header",
      h("h2", `Turn ${turn.depth}`),
      badge(turn.status),
      h("span.muted", dateTime(turn.created_at)),
      inherited && h("a", { href: threadLink(turn.thread_id, turn.id) }, "from before the fork"),
      session.may_change &&
        h(
          "span.actions",
          turn.status === "in_progress" &&
            button("Cancel", () => onCancel(turn), { ...about("Cancel"), symbol: "stop" }),
          !deleted && button("Delete", () => onDelete(turn), { ...about("Delete"), symbol: "trash" }),
        ),
    ),
    turn.seed_count > 0 && seeds(turn),
    turn.outputs.map(toolOutput),
    turn.prompt && said(turn.prompt),
    turn.approvals.map(decision),
    offer(turn),
    turn.items.length > 0 &&
      h(
        "div.items",
        turn.items.map((item) => outputItem(item)),
      ),
    turn.cut_off && cutOff(turn.cut_off),
    turn.failure && failure(turn.failure),
    !deleted &&
      h(
        "details.more",
        h("summary", h("span.facts", timings(turn), estimate(turn), h("span.link", "ids and vars"))),
        facts(turn),
      ),
  );
}

function seeds({ seeds: shown, seed_count: total }) {
  const which = total > shown.length && `, of which these are the last ${shown.length}`;
  return h(
    "details.step",
    h("summary", `${plural(total, "earlier message")} from the caller`, which),
    h("div.items", shown.map(said)),
  );
}

/** What the turn counts for in the spending, beyond the tokens that its engine reported. */
function estimate({ estimated_input: read, estimated_output: written, ...turn }) {
  const label = turn.input_tokens + turn.output_tokens > 0 ? "and an estimated" : "estimated tokens";
  return read + written > 0 && h("span", `${label} ${count(read)} in, ${count(written)} out`);
}

function facts(turn) {
  return h(
    "dl",
    h("dt", "Response"),
    h("dd", copyable(`resp_${turn.id}`, "response id")),
    h("dt", "Request"),
    h("dd", copyable(`req_${turn.id}`, "request id")),
    turn.session_id && [h("dt", "Engine session"), h("dd", copyable(turn.session_id, "session id"))],
    h("dt", "Vars"),
    h("dd", varsOf(turn)),
  );
}

export const varsOf = ({ vars }) => (vars === "{}" ? h("span.muted", "none") : h("pre", pretty(vars)));
