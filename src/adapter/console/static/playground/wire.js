// The playground's side of the Responses API: the input that it sends, and the stream that it reads.

import { Refusal, request } from "../shared/api.js";

const TERMINAL = ["response.completed", "response.incomplete", "response.failed"];
const RECONNECT_SECONDS = 1;

export const isTerminal = (event) => TERMINAL.includes(event.type);

/** A message has either `text` and `files`, or the `answers` to what the turn before it asked. */
export async function inputOf({ text, files, answers }) {
  if (answers) return answers.map(({ name, ...item }) => item);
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
  const query = { agent, key: key.name };
  const reply = await request("POST", "playground", { query, body });
  const id = reply.headers.get("x-response-id");
  return {
    id,
    threadId: reply.headers.get("x-thread-id"),
    ignored: reply.headers.get("x-adapter-ignored"),
    batches: toTheEnd(reply, { ...query, id, user: body.user }),
  };
}

/**
 * A turn outlives its connection, so a stream that breaks is resumed. That adds two kinds of line:
 * `{connected}` at each change, and `{lost}` with the refusal if the turn can no longer be read.
 */
async function* toTheEnd(reply, query) {
  let last = { sequence_number: -1 };
  for (;;) {
    for await (const lines of batches(reply.body.pipeThrough(new TextDecoderStream()).getReader())) {
      last = lines.findLast((line) => line.event)?.event ?? last;
      yield lines;
    }
    if (isTerminal(last)) return;
    yield [{ connected: false }];
    try {
      reply = await reconnect({ ...query, starting_after: String(last.sequence_number) });
    } catch (error) {
      return yield [{ lost: error }];
    }
    yield [{ connected: true }];
  }
}

async function reconnect(query) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_SECONDS * 1000));
    try {
      return await request("GET", "playground", { query });
    } catch (error) {
      if (error.status >= 400 && error.status < 500 && error.status !== 429) throw error;
    }
  }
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
