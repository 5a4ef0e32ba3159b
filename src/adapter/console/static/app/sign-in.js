// The sign-in form: alone at first, and over the page once a sign-in has ended.

import { openSession } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { errorState, field } from "../shared/widgets.js";

const ENDED = "Your sign-in has ended. Sign in again to go on where you were.";

export function signIn(app, enter) {
  document.title = "Sign in · responses-adapter";
  fill(app, h("main.gate", form({ onSignedIn: enter })));
  app.querySelector("input").focus();
}

/** The page stays as it is underneath, out of sight and reach, with whatever was typed in it. */
export function signInAgain() {
  if (document.querySelector("dialog.gate")) return;
  const dialog = h(
    "dialog.gate",
    // Some browsers let Esc close it all the same.
    { "aria-label": "Sign in", closedby: "none", onclose: () => dialog.isConnected && dialog.showModal() },
    form({ note: h("div.notice", h("p", ENDED)) }),
  );
  document.body.appendChild(dialog).showModal();
  addEventListener("session", () => (dialog.close(), dialog.remove()), { once: true });
}

function form({ note, onSignedIn }) {
  const secret = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const ways = [h("code", "admin = true"), " or ", h("code", 'role = "viewer"')];
  const problem = h("div");
  const submit = h("button.button.primary", "Sign in");

  function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    openSession(secret.value).then(onSignedIn, (error) => {
      submit.disabled = false;
      fill(problem, errorState(error));
      secret.select();
    });
  }

  return h(
    "form.card",
    { onsubmit },
    h("img", { src: "/console/static/images/icon.svg", alt: "", width: 40, height: 40 }),
    h("h1", "responses-adapter"),
    note,
    h("p.muted", "Sign in with the secret of a key that has ", ...ways, " in the config."),
    field("Admin key or viewer key", secret),
    problem,
    submit,
  );
}
