// Who the playground talks to, as whom, and what goes with each message.

import { Refusal } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { parseExactly } from "../shared/format.js";
import { button, field, options } from "../shared/widgets.js";

export function settings(session, { onOwnerChange, onNewChat }) {
  const agent = h("select", options(session.agents.map(({ name }) => name)));
  const key = h("select");
  const user = h("input", { placeholder: "none", maxlength: 256, autocomplete: "off", spellcheck: "false" });
  const area = (placeholder, code) =>
    h(code ? "textarea.code" : "textarea", { rows: 2, placeholder, spellcheck: String(!code) });
  const instructions = area("Answer in one sentence.");
  const vars = area('{"plan": "business"}', true);
  const extraFields = area('{"locale": "pt"}', true);
  const drawer = h(
    "div.drawer",
    { hidden: true, oninput: countOptions },
    field("Instructions", instructions),
    field("Vars", vars, "JSON"),
    field("Extra fields", extraFields, "JSON"),
  );
  const filled = h("span.count");
  const toggle = button(["Options", filled], () => open(drawer.hidden), { symbol: "options" });
  const owner = h(
    "fieldset.owner",
    { onchange: onOwnerChange },
    field("Agent", agent),
    field("Key", key),
    field("User", user),
  );

  function open(shown) {
    drawer.hidden = !shown;
    toggle.ariaExpanded = shown;
  }

  function countOptions() {
    filled.textContent = [instructions, vars, extraFields].filter((it) => it.value.trim()).length || "";
  }

  function listKeys() {
    const chosen = key.value;
    const allowed = session.keys.filter((it) => it.agents.includes(agent.value)).map(({ name }) => name);
    fill(key, options(allowed));
    if (allowed.includes(chosen)) key.value = chosen;
  }

  function object(control, name) {
    if (!control.value.trim()) return undefined;
    let cause = "";
    try {
      const value = parseExactly(control.value);
      if (value?.constructor === Object) return value;
    } catch (error) {
      cause = ` ${error.message}.`;
    }
    open(true);
    control.focus();
    throw new Refusal(`${name} must be a JSON object, such as ${control.placeholder}.${cause}`);
  }

  agent.addEventListener("change", listKeys);
  listKeys();
  open(false);
  const newChat = button("New chat", onNewChat, { symbol: "plus" });
  return {
    element: h("div.settings", h("div.row", owner, h("div.actions", toggle, newChat)), drawer),
    lock: (locked) => (owner.disabled = newChat.disabled = locked),
    /** Throws a `Refusal` that names the field that is wrong. */
    read() {
      if (!key.value) throw new Refusal("No key in the config may use this agent. Add it to a key's agents.");
      const chosen = session.keys.find(({ name }) => name === key.value);
      if (chosen.user_header && !user.value)
        throw new Refusal("This key needs a user, as it has a user_header.");
      const fields = {
        user: user.value || undefined,
        instructions: instructions.value.trim() || undefined,
        vars: object(vars, "Vars"),
        extra_fields: object(extraFields, "Extra fields"),
      };
      return { agent: agent.value, key: chosen, fields };
    },
  };
}
