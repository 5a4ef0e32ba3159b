// Where a message is typed and its files are chosen.

import { fill, h } from "../shared/dom.js";
import { size } from "../shared/format.js";
import { fileChip } from "../shared/messages.js";
import { button, errorState } from "../shared/widgets.js";

export function composer(session, { onSend, onStop }) {
  let files = [];
  const text = h("textarea", {
    rows: 1,
    "aria-label": "Message",
    placeholder: "Write a message",
    "data-first-focus": true,
    onkeydown(event) {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      submit();
    },
  });
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange: pick });
  const chips = h("div.files");
  const problem = h("div");
  // Each has a place of its own, so that a double click on one never lands on the other.
  const send = button("Send", submit, { kind: "primary", symbol: "send" });
  const stop = button("Stop", onStop, { symbol: "stop", hidden: true });
  const attach = button("Attach", () => picker.click(), { kind: "quiet", symbol: "file" });
  const complain = (error) => fill(problem, error && errorState(error));

  function setFiles(chosen) {
    files = chosen;
    const remove = (file) => {
      const attributes = { kind: "quiet", symbol: "close", "aria-label": `Remove ${file.name}` };
      return button("", () => (setFiles(files.filter((it) => it !== file)), text.focus()), attributes);
    };
    fill(
      chips,
      files.map((file) => fileChip(file, remove(file))),
    );
  }

  function flaw({ name, size: bytes }) {
    const most = session.attachment_bytes;
    if (bytes > most) return `${name} is larger than limits.attachment_bytes (${size(most)}).`;
    return bytes ? null : `${name} is empty.`;
  }

  function pick() {
    const flaws = [...picker.files].map(flaw).filter(Boolean);
    complain(flaws.length > 0 && { message: `Not attached: ${flaws.join(" ")}` });
    setFiles([...files, ...[...picker.files].filter((file) => !flaw(file))]);
    picker.value = "";
    text.focus();
  }

  function submit() {
    if (!send.disabled && (text.value.trim() || files.length))
      onSend({ role: "user", text: text.value, files });
  }

  const hint = h("span.hint.muted", "Enter sends · Shift+Enter adds a line");
  return {
    element: h(
      "div.composer",
      problem,
      h("div.box", chips, text, h("div.row", attach, picker, hint, stop, send)),
    ),
    complain,
    /** Empties it, or puts back a message that was refused, unless another has been begun. */
    set(message = null) {
      if (message && (text.value || files.length)) return;
      text.value = message?.text ?? "";
      setFiles(message?.files ?? []);
    },
    focus: () => text.focus(),
    setRunning(running) {
      send.disabled = running;
      stop.hidden = !running;
    },
  };
}
