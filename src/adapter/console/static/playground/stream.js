// One turn's stream. A turn outlives its connections, so this reads on through any number of them.

import { insist, pause, Refusal, request } from "../shared/api.js";

const TERMINAL = ["response.completed", "response.incomplete", "response.failed"];
const BEFORE_THE_FIRST = -1;

export const isTerminal = (event) => TERMINAL.includes(event.type);

export class TurnStream {
  id = null;
  threadId = null;
  ignored = null;
  #query;
  #reply = null;
  #connection = new AbortController();
  #last = BEFORE_THE_FIRST;
  #wasRewritten = false;

  constructor(query) {
    this.#query = query;
  }

  /** Sends the request. Until its turn is accepted, `stopped` gives up the wait. */
  async begin(body, headers, stopped) {
    const giveUp = () => this.hangUp();
    stopped.throwIfAborted();
    stopped.addEventListener("abort", giveUp);
    try {
      await this.#connect("POST", { query: this.#query, body, headers });
    } finally {
      stopped.removeEventListener("abort", giveUp);
    }
  }

  /** Takes up a turn whose first reply was lost. */
  adopt(id) {
    this.id = id;
    return this;
  }

  /** Drops a connection that may be dead with no sign of it. The stream goes on through a new one. */
  hangUp() {
    this.#connection.abort();
  }

  /**
   * Yields the lines that have arrived together. It adds three kinds: `{connected}` at each change,
   * `{anew}` when the events will come again from the first, and `{lost}` with the refusal if the turn can no
   * longer be read.
   */
  async *batches() {
    for (;;) {
      if (this.#reply && (yield* this.#read())) return;
      this.hangUp();
      yield [{ connected: false }];
      if (this.#reply) await pause();
      try {
        await insist(({ signal }) => this.#resume(signal));
      } catch (error) {
        return yield [{ lost: error }];
      }
      yield [{ connected: true }];
    }
  }

  /** Returns whether the turn has ended. */
  async *#read() {
    for await (const lines of linesOf(this.#reply)) {
      const broken = lines.findIndex(({ event }) => event?.type === "error" && this.#isOfTheStream(event));
      const sound = broken < 0 ? lines : lines.slice(0, broken);
      const last = sound.findLast((line) => line.event)?.event;
      this.#last = last?.sequence_number ?? this.#last;
      yield sound;
      if (last && isTerminal(last)) return true;
      if (broken < 0) continue;
      const { code } = lines[broken].event;
      this.#wasRewritten ||= code === "answer_rewritten";
      if (code !== "turn_moved") {
        this.#last = BEFORE_THE_FIRST;
        yield [{ anew: true }];
      }
      break;
    }
    return false;
  }

  /** Whether an error ends only this reading. A rewrite that a second reading meets too is the turn's own. */
  #isOfTheStream({ code }) {
    return code === "answer_rewritten" ? !this.#wasRewritten : ["turn_moved", "events_lost"].includes(code);
  }

  /** `late` bounds only the wait for the headers. */
  async #resume(late) {
    const connection = (this.#connection = new AbortController());
    const giveUp = () => connection.abort();
    const query = { ...this.#query, id: this.id, starting_after: String(this.#last) };
    late.addEventListener("abort", giveUp);
    try {
      await this.#connect("GET", { query });
    } finally {
      late.removeEventListener("abort", giveUp);
    }
  }

  async #connect(method, options) {
    const reply = await request(method, "playground", { ...options, signal: this.#connection.signal });
    const header = (name) => reply.headers.get(name);
    if (!header("x-response-id")) throw new Refusal("Something other than the adapter answered.", "", 200);
    [this.#reply, this.id, this.threadId] = [reply, header("x-response-id"), header("x-thread-id")];
    this.ignored ??= header("x-adapter-ignored");
  }
}

/** A connection that breaks just ends it, as does a proxy's own text: the missing terminal event says so. */
async function* linesOf(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  try {
    for (;;) {
      const { value, done } = await reader.read();
      if (done) return;
      const lines = value.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop();
      yield lines.filter(Boolean).map((line) => JSON.parse(line));
    }
  } catch {
    return;
  }
}
