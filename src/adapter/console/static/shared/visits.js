// The pages in the tab's history. Each is kept as it was left, so that Back finds its rows and its place.

const VISITS_KEPT = 30;

/**
 * Shows in `main` the page of the present address. `build(path, context)` makes one, as a function that takes
 * a signal and gives the page's element. That is called on each arrival, and its signal aborts on leaving.
 */
export function showVisits(main, build, signedIn, onShown) {
  const visits = new Map(); // by the stamp in their history entries, the last shown last
  let current = null;

  function begin() {
    const [path, query] = location.hash.slice(1).split(/\?(.*)/s);
    const visit = { stamp: Math.random(), path, address: location.hash, kept: new AbortController() };
    // The list that this visit came from, unless another section has been shown since.
    const list = current?.path.split("/")[1] === path.split("/")[1] ? current?.list : null;
    const setAddress = (address) => history.replaceState(visit.stamp, "", (visit.address = address));
    setAddress(location.hash);
    visit.list = list;
    visit.enter = build(path, {
      query: Object.fromEntries(new URLSearchParams(query)),
      kept: AbortSignal.any([visit.kept.signal, signedIn]),
      setAddress,
      markAsList: () => (visit.list = visit),
      list: list && { address: list.address, show: (options) => returnTo(list, options) },
    });
    return visit;
  }

  function returnTo(visit, { replace = false } = {}) {
    history[replace ? "replaceState" : "pushState"](visit.stamp, "", visit.address);
    show();
  }

  function show() {
    if (current) Object.assign(current, { scroll: scrollY, focus: document.activeElement }).left.abort();
    const known = visits.get(history.state);
    current = known?.address === location.hash ? known : begin();
    current.left = new AbortController();
    keep(current);
    main.replaceChildren(current.enter(AbortSignal.any([current.left.signal, signedIn])));
    const focus = main.contains(current.focus) ? current.focus : main.querySelector("[data-first-focus]");
    (focus ?? main).focus({ preventScroll: true });
    scrollTo(0, current.scroll ?? 0);
    onShown(current.path);
  }

  function keep(visit) {
    visits.delete(visit.stamp);
    visits.set(visit.stamp, visit);
    if (visits.size <= VISITS_KEPT) return;
    const [oldest] = visits.values();
    visits.delete(oldest.stamp);
    oldest.kept.abort();
  }

  history.scrollRestoration = "manual";
  addEventListener("popstate", show, { signal: signedIn });
  show();
}
