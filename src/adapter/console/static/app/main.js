// Starts the console: the sign-in form, or the pages.

import { call, useCsrfToken } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { errorState } from "../shared/widgets.js";
import { shell } from "./shell.js";
import { signIn } from "./sign-in.js";

const app = document.getElementById("app");
let signedIn = null;

function enter(session) {
  useCsrfToken(session.csrf_token);
  signedIn = new AbortController();
  shell(app, session, signedIn.signal);
}

function leave() {
  signedIn?.abort();
  signIn(app, enter);
}

function start() {
  call("GET", "session").then(enter, (error) => {
    if (error.code !== "not_signed_in") fill(app, h("main.gate", errorState(error, start)));
  });
}

addEventListener("signed-out", leave);
start();
