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
  { name: "playground", title: "Playground", symbol: "chat" },
  { name: "threads", title: "Threads", symbol: "list" },
  { name: "overview", title: "Overview", symbol: "chart" },
];

export function shell(app, session, signedIn) {
  const main = h("main", { tabindex: -1 });
  const links = SECTIONS.map(({ name, title, symbol }) => h("a", { href: `#/${name}` }, icon(symbol), title));
  const chat = playground(session);

  function sectionOf(path) {
    return SECTIONS.find(({ name }) => name === path.split("/")[1]) ?? SECTIONS[0];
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
    links.forEach((link, at) => (link.ariaCurrent = SECTIONS[at] === section ? "page" : null));
    document.title = `${section.title} · responses-adapter`;
  }

  function signOut() {
    const signedOut = () => dispatchEvent(new Event("signed-out"));
    call("DELETE", "session").then(signedOut, (error) => toast(error.message));
  }

  const logo = h("img", { src: "/console/static/images/icon.svg", alt: "", width: 24, height: 24 });
  const who = h("span.who.muted", { title: "The admin key in use" }, session.key);
  addEventListener("session", () => (who.textContent = session.key), { signal: signedIn });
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
