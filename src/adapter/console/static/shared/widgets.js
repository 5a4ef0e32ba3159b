// Small parts that every page uses.

import { h } from "./dom.js";
import { ago, dateTime } from "./format.js";
import { icon } from "./icons.js";

const TOAST_SECONDS = 5;
export const STATUSES = {
  in_progress: "running",
  completed: "completed",
  awaits_approval: "awaits approval",
  awaits_outputs: "awaits the caller's tools",
  incomplete: "incomplete",
  failed: "failed",
  cancelled: "cancelled",
};

export const badge = (status, label = STATUSES[status] ?? status) =>
  h("span.badge", { "data-status": status }, label);
export const field = (label, control, hint) =>
  h("label.field", h("span", label, hint && h("small", hint)), control);
export const options = (names) => names.map((name) => h("option", { value: name }, name));
export const userName = (user) => (user ? h("bdi", user) : h("span.muted", "no user"));
export const when = (seconds) => h("time", { title: dateTime(seconds) }, ago(seconds));

export function button(label, onclick, { kind = "plain", symbol, ...attributes } = {}) {
  return h(
    `button.button.${kind}`,
    { type: "button", onclick, ...attributes },
    symbol && icon(symbol),
    label,
  );
}

export function emptyState(symbol, title, ...advice) {
  return h("div.empty", icon(symbol), h("h2", title), advice);
}

export function errorState(error, retry) {
  const again = retry && button("Try again", retry);
  return h("div.notice.bad", { role: "alert" }, icon("alert"), h("p", error.message), again);
}

export function table(headings, body) {
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        headings.map((heading) => h("th", { scope: "col" }, heading)),
      ),
    ),
    body,
  );
}

export function toast(message) {
  const toasts = document.getElementById("toasts");
  [...toasts.children].find((it) => it.textContent === message)?.remove();
  const note = toasts.appendChild(h("div.toast", message));
  setTimeout(() => note.remove(), TOAST_SECONDS * 1000);
}

export async function copy(text) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text);
  } else {
    // Browsers have no clipboard API on plain HTTP, unless the host is this machine.
    const give = (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault());
    document.addEventListener("copy", give, { once: true });
    document.execCommand("copy");
  }
  toast("Copied");
}

export function copyable(text, name) {
  const attributes = { kind: "quiet", symbol: "copy", "aria-label": `Copy the ${name}`, title: "Copy" };
  return h(
    "span.copyable",
    h("code", text),
    button("", () => copy(text), attributes),
  );
}

/** Resolves to whether the person agreed. The question is withdrawn when `signal` aborts. */
export function confirmDanger(title, consequence, action, signal) {
  const dialog = h(
    "dialog",
    { "aria-label": title },
    h("h2", title),
    h("p", consequence),
    h(
      "div.actions",
      button("Keep it", () => dialog.close(), { autofocus: true }),
      button(action, () => dialog.close("yes"), { kind: "danger" }),
    ),
  );
  document.body.appendChild(dialog).showModal();
  signal.addEventListener("abort", () => dialog.close());
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}
