// The bar at the top, and which page the address shows under it.

import { overview } from "../overview/page.js";
import { playground } from "../playground/page.js";
import { call } from "../shared/api.js";
import { fill, h } from "../shared/dom.js";
import { icon } from "../shared/icons.js";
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
  let visit = null;

  function show() {
    const address = new URL(location.hash.slice(1), location.origin);
    const [, name, id] = address.pathname.split("/");
    const section = SECTIONS.find((it) => it.name === name) ?? SECTIONS[0];
    visit?.abort();
    visit = new AbortController();
    const context = {
      session,
      query: Object.fromEntries(address.searchParams),
      signal: AbortSignal.any([visit.signal, signedIn]),
    };
    const pages = { playground: chat, threads: id ? threadPage : threadList, overview };
    main.replaceChildren(pages[section.name](context, id));
    links.forEach((link, at) => (link.ariaCurrent = SECTIONS[at] === section ? "page" : null));
    document.title = `${section.title} · responses-adapter`;
    (main.querySelector("[data-first-focus]") ?? main).focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  function signOut() {
    const signedOut = () => dispatchEvent(new Event("signed-out"));
    call("DELETE", "session").then(signedOut, (error) => toast(error.message));
  }

  const logo = h("img", { src: "/console/static/images/icon.svg", alt: "", width: 24, height: 24 });
  const bar = h(
    "header.bar",
    h("span.brand", logo, h("span", "responses-adapter")),
    h("nav", { "aria-label": "Pages" }, links),
    h("span.who.muted", { title: "The admin key in use" }, session.key),
    button("Sign out", signOut, { kind: "quiet" }),
  );
  fill(app, bar, main);
  addEventListener("hashchange", show, { signal: signedIn });
  show();
}
