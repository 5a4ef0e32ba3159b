// The playground's side of the Responses API: the input that it sends, and the stream that it reads.

import { Refusal, request } from "../shared/api.js";

export async function inputOf({ text, files, approvals }) {
  if (approvals) return approvals.map((answer) => ({ type: "mcp_approval_response", ...answer }));
  if (!files.length) return text;
  const words = text ? [{ type: "input_text", text }] : [];
  return [{ role: "user", content: [...words, ...(await Promise.all(files.map(filePart)))] }];
}

function filePart(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ type: "input_file", filename: file.name, file_data: reader.result });
    reader.onerror = () => reject(new Refusal(`${file.name} cannot be read. Attach it again.`));
    reader.readAsDataURL(file);
  });
}

/** Resolves once the turn has been accepted. `batches` yields the lines that have arrived together. */
export async function start({ agent, key, body }) {
  const reply = await request("POST", "playground", { query: { agent, key: key.name }, body });
  return {
    id: reply.headers.get("x-response-id"),
    threadId: reply.headers.get("x-thread-id"),
    ignored: reply.headers.get("x-adapter-ignored"),
    batches: batches(reply.body.pipeThrough(new TextDecoderStream()).getReader()),
  };
}

/** A connection that breaks just ends it: the missing terminal event says so. */
async function* batches(reader) {
  let rest = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    yield lines.filter(Boolean).map((line) => JSON.parse(line));
  }
}
