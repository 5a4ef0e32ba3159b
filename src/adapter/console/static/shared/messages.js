// The parts of a turn, as both the playground and a thread show them.

import { h } from "./dom.js";
import { count, duration, pretty, size } from "./format.js";
import { icon } from "./icons.js";
import { badge } from "./widgets.js";

const RESEEDS = {
  fork: "the thread was forked",
  delete: "a turn was deleted",
  lost_session: "the engine had lost its session",
  no_session: "the engine had named no session",
};

export function fileChip(file, ...more) {
  return h("span.chip", icon("file"), h("bdi", file.name), h("span.muted", size(file.size)), more);
}

export function said({ role, text, files = [] }) {
  const attached =
    files.length > 0 &&
    h(
      "div.files",
      files.map((file) => fileChip(file)),
    );
  return h(`div.said.${role}`, h("div.text", { dir: "auto" }, text), attached);
}

export function decision({ approve, reason }) {
  return said({ role: "user", text: [approve ? "Approved" : "Declined", reason].filter(Boolean).join(": ") });
}

/** Text that is still arriving goes into the result's `.text`. */
export function outputItem(item, ...actions) {
  const unseen = item.hidden && h("span.muted", "hidden from the caller");
  if (item.type === "message") return said({ role: "assistant", text: item.text });
  if (item.type === "reasoning") {
    return h("details.step", h("summary", icon("thought"), "Reasoning", unseen), h("div.text", item.text));
  }
  if (item.type === "mcp_approval_request") {
    const title = h("p", "Asks for approval to run ", h("code", item.name));
    return h("div.approval", title, h("pre", pretty(item.arguments)), actions);
  }
  const status = item.status !== "completed" && badge(item.status);
  return h(
    "details.step",
    h("summary", icon("tool"), h("code", item.name ?? item.type), status, unseen),
    ["arguments", "output", "error"]
      .filter((part) => item[part] != null)
      .map((part) => [h("div.label", part), h("pre", pretty(item[part]))]),
  );
}

export function failure({ title = "The turn failed", code, message, detail }) {
  return h(
    "div.failure",
    h("p.title", icon("alert"), title, code && h("code", code)),
    detail && h("pre", detail),
    h("p.muted", detail && "The caller was told: ", message),
  );
}

export function timings(turn) {
  const { first_delta_seconds: first, seconds, input_tokens: read, output_tokens: written, reseed } = turn;
  return [
    first != null && `first delta ${duration(first)}`,
    seconds != null && `took ${duration(seconds)}`,
    read + written > 0 && `tokens ${count(read)} in, ${count(written)} out`,
    reseed && `whole history sent, since ${RESEEDS[reseed] ?? reseed}`,
  ]
    .filter(Boolean)
    .map((fact) => h("span", fact));
}
