// What goes with each message, besides its words.

import { Refusal } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { parseExactly } from "../shared/format.js";
import { button, field } from "../shared/widgets.js";

const TOOL = '[{"type": "function", "name": "locate", "parameters": {"type": "object"}}]';
const SCHEMA = '{"type": "object", "properties": {"days": {"type": "integer"}}}';
const TOOL_MODES = ["auto", "none", "required"];
const SHAPES = {
  // A number is read as an object too, but one with no prototype.
  object: (value) => value !== null && Object.getPrototypeOf(value) === Object.prototype,
  array: Array.isArray,
};

export function optionsDrawer() {
  const area = (placeholder) => h("textarea.code", { rows: 2, placeholder, spellcheck: "false" });
  const instructions = h("textarea", { rows: 2, placeholder: "Answer in one sentence." });
  const vars = area('{"plan": "business"}');
  const extraFields = area('{"locale": "pt"}');
  const tools = area(TOOL);
  const toolChoice = h("input.code", {
    placeholder: "auto, none, required",
    autocomplete: "off",
    spellcheck: "false",
  });
  const schema = area(SCHEMA);
  const strict = h("input", { type: "checkbox", checked: true });
  let wantsStrict = true;
  strict.addEventListener("input", () => (wantsStrict = strict.checked));
  const toolsField = field("Tools", tools, "JSON");
  const element = h(
    "div.drawer",
    { oninput: () => (count(), offerStrict()) },
    field("Instructions", instructions),
    field("Vars", vars, "JSON"),
    field("Extra fields", extraFields, "JSON"),
    toolsField,
    field("Schema", schema, "JSON; {} for any"),
    field("Tool choice", toolChoice, "or a tool's name"),
    h("label.check", strict, "Strict: fail an answer that does not fit"),
  );
  const filled = h("span.count");
  const toggle = button(["Options", filled], () => open(element.hidden), { symbol: "options" });

  function open(shown) {
    element.hidden = !shown;
    toggle.ariaExpanded = shown;
  }

  function count() {
    const controls = [instructions, vars, extraFields, tools, toolChoice, schema];
    filled.textContent = controls.filter((it) => it.value.trim()).length || "";
  }

  /** `{}` asks for any JSON object, and that format has no strict form. */
  function offerStrict() {
    strict.disabled = /^\s*\{\s*\}\s*$/.test(schema.value);
    strict.checked = wantsStrict && !strict.disabled;
  }

  function json(control, name, shape = "object") {
    if (!control.value.trim()) return undefined;
    let cause = "";
    try {
      const value = parseExactly(control.value);
      if (SHAPES[shape](value)) return value;
    } catch (error) {
      cause = ` ${error.message}.`;
    }
    open(true);
    control.focus();
    throw new Refusal(`${name} must be a JSON ${shape}, such as ${control.placeholder}.${cause}`);
  }

  function chosenTool() {
    const name = toolChoice.value.trim() || undefined;
    return !name || TOOL_MODES.includes(name) ? name : { type: "function", name };
  }

  function format(given) {
    if (!Object.keys(given).length) return { type: "json_object" };
    return { type: "json_schema", name: "answer", schema: given, strict: strict.checked };
  }

  open(false);
  return {
    element,
    toggle,
    setAgent(agent) {
      toolsField.querySelector("small").textContent = agent?.client_tools ? "JSON" : "needs client_tools";
    },
    /** The request's fields. Throws a `Refusal` that names the one that is wrong. */
    read() {
      const wanted = json(schema, "Schema");
      return {
        instructions: instructions.value.trim() || undefined,
        vars: json(vars, "Vars"),
        extra_fields: json(extraFields, "Extra fields"),
        tools: json(tools, "Tools", "array"),
        tool_choice: chosenTool(),
        text: wanted && { format: format(wanted) },
      };
    },
  };
}
