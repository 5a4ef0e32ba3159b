// The search box and the filters above the list of threads.

import { fill, h } from "../shared/dom.js";
import { dateTime } from "../shared/format.js";
import { icon } from "../shared/icons.js";
import { STATUSES, button, field, options } from "../shared/widgets.js";

/** `onChange` is called when the filters should be applied. */
export function filterForm(session, query, onChange) {
  // A count on the overview brings these. They apply only to failed turns.
  let scope = { backend: query.backend, since: query.since, until: query.until };
  const agentOfBackend = query.agent ?? "";

  function select(name, choices) {
    const control = h("select", { name, onchange: apply }, h("option", { value: "" }, "All"), choices);
    control.value = query[name] ?? "";
    return control;
  }
  // A link may name an agent or a key that the config no longer has.
  const named = (name, known) =>
    select(name, options([...new Set([...known.map((it) => it.name), query[name]])].filter(Boolean)));
  const input = (name, more) =>
    h("input", { name, value: query[name], autocomplete: "off", spellcheck: "false", ...more });
  const placeholder = "Words, or a response, thread or request id";
  const noUser = h("input", { type: "checkbox", name: "no_user", checked: !!query.no_user, onchange: apply });
  const form = h(
    "form.filters",
    { role: "search", onsubmit: (event) => (event.preventDefault(), apply()) },
    field("Search", input("q", { type: "search", placeholder, "data-first-focus": true })),
    field("Agent", named("agent", session.agents)),
    field("Key", named("key", session.keys)),
    h("div.user-filter", field("User", input("user", { placeholder: "All" })), h("label", noUser, "none")),
    field(
      "Status",
      select(
        "status",
        Object.entries(STATUSES).map(([value, label]) => h("option", { value }, label)),
      ),
    ),
    h("button.button.primary", icon("search"), "Find"),
  );
  const note = h("div");

  function draw() {
    form.elements.user.disabled = noUser.checked;
    if (form.elements.status.value !== "failed") scope = {};
    if (form.elements.agent.value !== agentOfBackend) delete scope.backend;
    const widen = () => ((scope = {}), apply());
    const narrowed = Object.values(scope).some(Boolean);
    fill(note, narrowed && h("div.notice", h("p", described(scope)), button("Show all failures", widen)));
  }

  function apply() {
    draw();
    onChange();
  }

  draw();
  return {
    elements: [form, note],
    values: () => ({ ...Object.fromEntries(new FormData(form)), ...scope }),
    setSearch: (words) => (form.elements.q.value = words),
    clear() {
      noUser.checked = false;
      for (const control of form.elements) if (control !== noUser) control.value = "";
      form.elements.q.focus();
      apply();
    },
  };
}

function described({ backend, since, until }) {
  return [
    "Turns that failed",
    backend && [" on ", h("code", backend)],
    since && ` from ${dateTime(since)}`,
    until && ` until ${dateTime(until)}`,
    ". The overview also counts those that were deleted or never stored.",
  ];
}
