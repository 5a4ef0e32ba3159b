// What a response asks of its caller: approvals, and the outputs of its own tools. All are answered together.

import { h } from "../shared/dom.js";
import { button, field } from "../shared/widgets.js";

export const isQuestion = (item) => ["mcp_approval_request", "function_call"].includes(item.type);

export class Questions {
  #outputs = []; // for each call, a function that reads its answer
  #approvals = [];
  #onAnswer;

  constructor(onAnswer) {
    this.#onAnswer = onAnswer;
  }

  get any() {
    return this.#outputs.length + this.#approvals.length > 0;
  }

  /** The controls that answer an item. */
  add(item) {
    return item.type === "function_call" ? this.#outputField(item) : this.#choices(item);
  }

  /** Approvals alone need none: the last choice sends them. */
  sendButton() {
    if (!this.#outputs.length) return null;
    const label = this.#outputs.length > 1 ? "Send the outputs" : "Send the output";
    return h(
      "div.actions",
      { "data-answers": true },
      button(label, () => this.#send(), { kind: "primary" }),
    );
  }

  #outputField({ call_id, name }) {
    const output = h("textarea.code", { rows: 2, placeholder: "Text or JSON", spellcheck: "false" });
    this.#outputs.push(() => ({ type: "function_call_output", call_id, name, output: output.value }));
    return h("div", { "data-answers": true }, field(`Output of ${name}`, output));
  }

  #choices({ id }) {
    const approval = { answer: null };
    approval.buttons = [true, false].map((approve, chosen) => {
      const choose = () => {
        approval.buttons.forEach((choice, at) => (choice.ariaPressed = at === chosen));
        approval.answer = { type: "mcp_approval_response", approval_request_id: id, approve };
        if (!this.#outputs.length) this.#send();
      };
      return button(approve ? "Approve" : "Decline", choose, { kind: approve ? "primary" : "plain" });
    });
    this.#approvals.push(approval);
    return h("div.actions", { "data-answers": true }, approval.buttons);
  }

  #send() {
    const open = this.#approvals.find(({ answer }) => !answer);
    if (open) open.buttons[0].parentElement.scrollIntoView({ block: "nearest" });
    else this.#onAnswer([...this.#outputs.map((read) => read()), ...this.#approvals.map((it) => it.answer)]);
  }
}
