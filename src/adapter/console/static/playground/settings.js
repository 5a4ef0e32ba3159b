// Who the playground talks to, and as whom.

import { Refusal } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { button, field, options } from "../shared/widgets.js";
import { optionsDrawer } from "./options.js";

export function settings(session, { onOwnerChange, onNewChat }) {
  const agent = h("select");
  const key = h("select");
  const user = h("input", { placeholder: "none", maxlength: 256, autocomplete: "off", spellcheck: "false" });
  const drawer = optionsDrawer();
  const newChat = button("New chat", onNewChat, { symbol: "plus" });
  const owner = h(
    "fieldset.owner",
    { onchange: onOwnerChange },
    field("Agent", agent),
    field("Key", key),
    field("User", user),
  );
  const chosenNow = () => [agent.value, key.value, user.value];
  let held = []; // what was chosen for the chat that is shown

  /** With `keep`, what is chosen stays even if it has left the config, so that no chat changes hands. */
  function relist(keep) {
    const list = (select, entries) => {
      const chosen = select.value;
      const names = new Set(entries.map(({ name }) => name));
      if (keep) names.add(chosen);
      if ([...names].join() === [...select.options].map((it) => it.value).join()) return;
      fill(select, options([...names]));
      if (names.has(chosen)) select.value = chosen;
    };
    list(agent, session.agents);
    list(key, allowedKeys());
    drawer.setAgent(session.agents.find(({ name }) => name === agent.value));
    if (!keep) held = chosenNow();
  }

  const allowedKeys = () => session.keys.filter((it) => it.agents.includes(agent.value));

  relist(false);
  return {
    element: h("div.settings", h("div.row", owner, h("div.actions", drawer.toggle, newChat)), drawer.element),
    relist,
    /** Whether another owner has been chosen, and the chat has yet to follow. */
    isChanging: () => chosenNow().some((value, at) => value !== held[at]),
    putBack() {
      [agent, key].forEach((select, at) => fill(select, options([held[at]])));
      user.value = held[2];
      relist(true);
    },
    lock: (locked) => (owner.disabled = newChat.disabled = locked),
    /** Throws a `Refusal` that names the field that is wrong. */
    read() {
      if (!key.value) throw new Refusal("No key in the config may use this agent. Add it to a key's agents.");
      const chosen = allowedKeys().find(({ name }) => name === key.value);
      if (!chosen) throw new Refusal("The config no longer lets this key use this agent. Start a new chat.");
      // A header's value cannot begin or end with a space.
      const name = chosen.user_header ? user.value.trim() : user.value;
      if (chosen.user_header && !name) throw new Refusal("This key needs a user, as it has a user_header.");
      return { agent: agent.value, key: chosen, fields: { user: name || undefined, ...drawer.read() } };
    },
  };
}
