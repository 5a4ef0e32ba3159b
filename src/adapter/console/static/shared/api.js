// Calls the console's routes. Every failure becomes a `Refusal` whose message can be shown.

const PAUSE_SECONDS = 1;
const REPLY_SECONDS = 10;
const DOWNLOAD_SECONDS = 60;

/** The sign-in, and the config's agents and keys. It is updated in place, and then "session" is dispatched. */
export const session = { csrf_token: "none" };

export class Refusal extends Error {
  constructor(message, code = "", status = 0) {
    super(message);
    Object.assign(this, { code, status });
  }
}

/** Whether the adapter itself refused. A proxy's error and a broken connection say nothing of what it did. */
export const isAnswer = (error) => error instanceof Refusal && Boolean(error.code);

/** Signs in with the secret, or else reads the sign-in that the browser has. */
export async function openSession(secret) {
  const reply = await (secret == null ? ask("GET", "session") : ask("POST", "session", { body: { secret } }));
  Object.assign(session, await reply.json());
  dispatchEvent(new Event("session"));
}

/** If it fails, what is known stays. The next request that matters says why. */
export const refreshSession = () => openSession().catch(() => {});

export function queryString(values) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value));
  return query.size ? `?${query}` : "";
}

/**
 * If the sign-in has ended, a read waits for the next one. A change is refused, as it may no longer be meant,
 * unless the options say that it `waits`.
 */
export async function request(method, path, options) {
  try {
    return await ask(method, path, options).catch(async (error) => {
      if (error.code !== "invalid_csrf_token") throw error;
      await openSession(); // another tab has signed in
      return ask(method, path, options);
    });
  } catch (error) {
    if (error.code !== "not_signed_in") throw error;
    if (method === "DELETE" && path === "session") return Response.json({});
    dispatchEvent(new Event("sign-in-ended"));
    if (method !== "GET" && !options?.waits)
      throw new Refusal("Nothing was done, since the sign-in had ended. Try again.", "sign_in_ended");
    await new Promise((resolve) => addEventListener("session", resolve, { once: true }));
    return request(method, path, options);
  }
}

export async function call(method, path, options) {
  return (await request(method, path, options)).json();
}

/** Ends a short request, since a connection can be dead with no sign of it. */
export const deadline = () => AbortSignal.timeout(REPLY_SECONDS * 1000);

/** Repeats a request that is harmless to repeat, until the adapter has done it or refused it for good. */
export async function insist(attempt, onSetback = () => {}) {
  for (;;) {
    try {
      return await attempt({ waits: true, signal: deadline() });
    } catch (error) {
      if (isAnswer(error) && error.status < 500 && error.status !== 429) throw error;
    }
    onSetback();
    await pause();
  }
}

export const pause = (seconds = PAUSE_SECONDS) => new Promise((done) => setTimeout(done, seconds * 1000));

/** Saves a route's reply as a file. A plain link would hide a refusal, such as that of an ended sign-in. */
export async function download(path, name) {
  const reply = await request("GET", path);
  const content = await reply.blob().catch(() => {
    throw new Refusal(`The download of ${name} broke off. Try again.`);
  });
  // Its address has the console's origin, so it must be of no type that a browser would show.
  const href = URL.createObjectURL(content.slice(0, content.size, "application/octet-stream"));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  pause(DOWNLOAD_SECONDS).then(() => URL.revokeObjectURL(href));
}

async function ask(method, path, { query = {}, body, signal, headers: more } = {}) {
  const type = body && { "content-type": "application/json" };
  const headers = { "x-csrf-token": session.csrf_token, ...type, ...more };
  const options = { method, headers, signal, body: body && JSON.stringify(body) };
  const reply = await fetch(`/console/api/${path}${queryString(query)}`, options).catch((error) => {
    throw signal?.aborted ? error : new Refusal("The adapter cannot be reached. Is it running?");
  });
  if (reply.ok) return reply;
  const { error } = await reply.json().catch(() => ({}));
  const code = typeof error?.code === "string" ? error.code : "";
  throw new Refusal(error?.message ?? `The server answered ${reply.status}.`, code, reply.status);
}

/** Runs `work` after a pause, unless the page has been left. It waits while the tab is hidden. */
export function later(seconds, signal, work) {
  return setTimeout(() => {
    if (signal.aborted) return;
    if (document.hidden) document.addEventListener("visibilitychange", work, { once: true, signal });
    else work();
  }, seconds * 1000);
}
