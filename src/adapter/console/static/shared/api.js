// Calls the console's routes. Every failure becomes a `Refusal` whose message can be shown.

let csrfToken = "none";

export class Refusal extends Error {
  constructor(message, code = "", status = 0) {
    super(message);
    Object.assign(this, { code, status });
  }
}

export function useCsrfToken(token) {
  csrfToken = token;
}

export function queryString(values) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value));
  return query.size ? `?${query}` : "";
}

export async function request(method, path, { query = {}, body, signal } = {}) {
  const headers = { "x-csrf-token": csrfToken, ...(body && { "content-type": "application/json" }) };
  const options = { method, headers, signal, body: body && JSON.stringify(body) };
  const reply = await fetch(`/console/api/${path}${queryString(query)}`, options).catch((error) => {
    throw signal?.aborted ? error : new Refusal("The adapter cannot be reached. Is it running?");
  });
  if (reply.ok) return reply;
  const { error } = await reply.json().catch(() => ({}));
  if (error?.code === "not_signed_in") dispatchEvent(new Event("signed-out"));
  throw new Refusal(error?.message ?? `The server answered ${reply.status}.`, error?.code, reply.status);
}

export async function call(method, path, options) {
  return (await request(method, path, options)).json();
}

/** Runs `work` after a pause, unless the page has been left. It waits while the tab is hidden. */
export function later(seconds, signal, work) {
  return setTimeout(() => {
    if (signal.aborted) return;
    if (document.hidden) document.addEventListener("visibilitychange", work, { once: true, signal });
    else work();
  }, seconds * 1000);
}
