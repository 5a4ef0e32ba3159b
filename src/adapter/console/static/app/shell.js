// The bar at the top, and which page the address shows under it.

import { overview } from "../overview/page.js";
import { playground } from "../playground/page.js";
import { call } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { icon } from "../shared/icons.js";
import { showVisits } from "../shared/visits.js";
import { button, toast } from "../shared/widgets.js";
import { threadList } from "../threads/list.js";
import { threadPage } from "../threads/page.js";

const SECTIONS = [
  { name: "playground", title: "Playground", symbol: "chat", sends: true },
  { name: "threads", title: "Threads", symbol: "list" },
  { name: "overview", title: "Overview", symbol: "chart" },
];

export function shell(app, session, signedIn) {
  const main = h("main", { tabindex: -1 });
  const sections = SECTIONS.filter(({ sends }) => session.may_change || !sends);
  const links = sections.map(({ name, title, symbol }) => h("a", { href: `#/${name}` }, icon(symbol), title));
  const chat = session.may_change && playground(session);

  function sectionOf(path) {
    return sections.find(({ name }) => name === path.split("/")[1]) ?? sections[0];
  }

  function build(path, context) {
    const id = path.split("/")[2];
    const pages = {
      playground: (given) => (signal) => chat({ ...given, signal }),
      threads: id ? threadPage : threadList,
      overview,
    };
    return pages[sectionOf(path).name]({ ...context, session }, id);
  }

  function markSection(path) {
    const section = sectionOf(path);
    links.forEach((link, at) => (link.ariaCurrent = sections[at] === section ? "page" : null));
    document.title = `${section.title} · responses-adapter`;
  }

  function showWho() {
    const role = session.may_change ? "admin" : "viewer";
    const scope = session.sees ? ` of ${session.sees.join(", ")}` : "";
    who.textContent = `${session.key} · ${role}${scope}`;
    who.title = `Signed in as ${who.textContent}`;
  }

  function signOut() {
    const signedOut = () => dispatchEvent(new Event("signed-out"));
    call("DELETE", "session").then(signedOut, (error) => toast(error.message));
  }

  const logo = h("img", { src: "/console/static/images/icon.svg", alt: "", width: 24, height: 24 });
  const who = h("span.who.muted");
  showWho();
  addEventListener("session", showWho, { signal: signedIn });
  const bar = h(
    "header.bar",
    h("span.brand", logo, h("span", "responses-adapter")),
    h("nav", { "aria-label": "Pages" }, links),
    who,
    button("Sign out", signOut, { kind: "quiet" }),
  );
  fill(app, bar, main);
  showVisits(main, build, signedIn, markSection);
}
