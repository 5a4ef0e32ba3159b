// Gets a request to the adapter at most once, and finds out what became of it if its reply is lost.

import { call, insist, isAnswer, Refusal, session } from "../shared/api.js";
import { TurnStream } from "./stream.js";

const MOST_TRIES = 3;
// After longer than this, whoever sent it may no longer mean it.
const RESEND_SECONDS = 30;
// The adapter keeps an idempotency key for 24 hours.
const TRACEABLE_SECONDS = 23 * 3600;
const STOPPED = "Nothing was done: it was stopped before it reached the agent.";

/** The request may have begun a turn, and the page has no way left to find out. */
export class UnknownFate extends Refusal {
  constructor(cause) {
    super(
      `The last request may have run, and this page cannot find out. ${cause} ` +
        "Look for it under Threads before you repeat it. This chat cannot go on, so start a new one.",
    );
  }
}

/**
 * Resolves to the stream of the request's turn. A `Refusal` other than `UnknownFate` means that it began none,
 * and never will. `onDoubt` is called once the page has to wait to learn which.
 *
 * Each try that brings no stream is withdrawn before anything else is sent, even one that was refused: a
 * browser repeats a request by itself if a used connection breaks, and the refusal may be that of the repeat.
 */
export async function deliver({ agent, key, body }, stopped, onDoubt) {
  const query = { agent, key: key.name, user: body.user };
  const [began, signIn] = [Date.now(), session.csrf_token];
  const secondsPassed = () => (Date.now() - began) / 1000;
  for (let tries = 1; ; tries++) {
    const headers = { "idempotency-key": newKey() };
    const stream = new TurnStream(query);
    const failure = await stream.begin(body, headers, stopped).catch((error) => error);
    if (!failure) return stream;
    const isRefused = isAnswer(failure) && failure.code !== "shutting_down";
    if (!isRefused && !stopped.aborted) onDoubt();

    const withdraw = (options) =>
      call("POST", "playground", { ...options, query: { ...query, withdraw: "true" }, headers });
    const { id } = await insist(withdraw, onDoubt).catch((error) => {
      throw isRefused && failure.status < 500 ? failure : new UnknownFate(error.message);
    });
    if (id) return stream.adopt(id);
    if (secondsPassed() > TRACEABLE_SECONDS) throw new UnknownFate("It was sent too long ago.");
    if (stopped.aborted) throw new Refusal(STOPPED);
    if (isRefused) throw failure;
    if (tries === MOST_TRIES || secondsPassed() > RESEND_SECONDS || session.csrf_token !== signIn) {
      const cause = failure.status ? ` ${failure.message}` : "";
      throw new Refusal(`Nothing was done: the request did not reach the agent.${cause} Try again.`);
    }
  }
}

/** Browsers have no `crypto.randomUUID` on plain HTTP. */
const newKey = () => `playground-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
