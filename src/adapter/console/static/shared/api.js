// Calls the console's routes. Every failure becomes a `Refusal` whose message can be shown.

/** The sign-in, and the config's agents and keys. It is updated in place, and then "session" is dispatched. */
export const session = { csrf_token: "none" };

export class Refusal extends Error {
  constructor(message, code = "", status = 0) {
    super(message);
    Object.assign(this, { code, status });
  }
}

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

/** If the sign-in has ended, a read waits for the next one. A change is refused: it may no longer be meant. */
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
    if (method !== "GET") throw new Refusal("Nothing was done, since the sign-in had ended. Try again.");
    await new Promise((resolve) => addEventListener("session", resolve, { once: true }));
    return request(method, path, options);
  }
}

export async function call(method, path, options) {
  return (await request(method, path, options)).json();
}

async function ask(method, path, { query = {}, body, signal } = {}) {
  const headers = { "x-csrf-token": session.csrf_token, ...(body && { "content-type": "application/json" }) };
  const options = { method, headers, signal, body: body && JSON.stringify(body) };
  const reply = await fetch(`/console/api/${path}${queryString(query)}`, options).catch((error) => {
    throw signal?.aborted ? error : new Refusal("The adapter cannot be reached. Is it running?");
  });
  if (reply.ok) return reply;
  const { error } = await reply.json().catch(() => ({}));
  throw new Refusal(error?.message ?? `The server answered ${reply.status}.`, error?.code, reply.status);
}

/** Runs `work` after a pause, unless the page has been left. It waits while the tab is hidden. */
export function later(seconds, signal, work) {
  return setTimeout(() => {
    if (signal.aborted) return;
    if (document.hidden) document.addEventListener("visibilitychange", work, { once: true, signal });
    else work();
  }, seconds * 1000);
}
