// Starts the console: the sign-in form, or the pages.

import { openSession, refreshSession, session } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { errorState } from "../shared/widgets.js";
import { shell } from "./shell.js";
import { signIn, signInAgain } from "./sign-in.js";

const app = document.getElementById("app");
let signedIn = null;

const rightsOf = ({ may_change, sees }) => JSON.stringify([may_change, sees]);

function enter() {
  signedIn = new AbortController();
  const { signal } = signedIn;
  const rights = rightsOf(session);
  addEventListener("session", () => rightsOf(session) === rights || startOver(), { signal });
  addEventListener("sign-in-ended", signInAgain, { signal });
  // Meanwhile another tab may have signed in, or the config may have changed.
  addEventListener("focus", refreshSession, { signal });
  shell(app, session, signal);
}

/** What the pages hold was read with other rights, or by someone else, so none of it stays. */
function startOver() {
  signedIn.abort();
  enter();
}

function leave() {
  signedIn?.abort();
  signIn(app, enter);
}

function start() {
  openSession().then(enter, (error) =>
    error.code === "not_signed_in" ? leave() : fill(app, h("main.gate", errorState(error, start))),
  );
}

addEventListener("signed-out", leave);
start();
