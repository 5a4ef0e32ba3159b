import { call } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { errorState, field } from "../shared/widgets.js";

export function signIn(app, enter) {
  const secret = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const problem = h("div");

  function onsubmit(event) {
    event.preventDefault();
    call("POST", "session", { body: { secret: secret.value } }).then(enter, (error) => {
      fill(problem, errorState(error));
      secret.select();
    });
  }

  const form = h(
    "form.card",
    { onsubmit },
    h("img", { src: "/console/static/images/icon.svg", alt: "", width: 40, height: 40 }),
    h("h1", "responses-adapter"),
    h("p.muted", "Sign in with the secret of a key that has ", h("code", "admin = true"), " in the config."),
    field("Admin key", secret),
    problem,
    h("button.button.primary", "Sign in"),
  );
  document.title = "Sign in · responses-adapter";
  fill(app, h("main.gate", form));
  secret.focus();
}
