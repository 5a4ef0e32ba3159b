// A column chart. The pointer or the arrow keys read out one column.

import { fill, h, patch } from "../shared/dom.js";
import { dateTime } from "../shared/format.js";

const DAY = 24 * 3600;
const MOVES = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

/**
 * `layers` gives a step's heights, tallest first, each from the baseline. Each is drawn over the last.
 * `link` gives the address of what a figure counts, if it has one.
 */
export function chart({ name, title, headline, describe, layers, legend, scale, link }) {
  const figure = h("p.figure");
  const readout = h("p.readout.muted");
  const top = h("span.top");
  const axis = h("div.axis");
  const plot = h("div.plot", {
    tabindex: 0,
    role: "slider",
    "aria-label": `${title} over time`,
    "aria-valuemin": 0,
    onpointermove: pointUnder,
    onclick: (event) => (pointUnder(event), follow()),
    onkeydown(event) {
      if (event.key === "Enter") follow();
      if (!(event.key in MOVES)) return;
      event.preventDefault();
      point((pointed ?? plot.children.length) + MOVES[event.key]);
    },
    onfocus: () => point(pointed ?? Infinity),
    onpointerleave: () => point(null),
    onblur: () => point(null),
  });
  let data = null;
  let pointed = null;

  function moment(at) {
    const clock = { hour: "numeric", minute: "2-digit" };
    const day = { month: "short", day: "numeric" };
    const parts =
      data.step >= DAY ? { ...day, timeZone: "UTC" } : data.step >= 3600 ? { ...day, ...clock } : clock;
    return dateTime(data.since + at * data.step, parts);
  }

  function stepLink(at) {
    const since = data.since + at * data.step;
    return at != null && link?.(data.steps[at], { ...data.scope, since, until: since + data.step });
  }

  function follow() {
    if (stepLink(pointed)) location.hash = stepLink(pointed);
  }

  function pointUnder(event) {
    const box = plot.getBoundingClientRect();
    point(Math.floor(((event.clientX - box.left) / box.width) * plot.children.length));
  }

  function point(at) {
    pointed = at == null ? null : Math.min(Math.max(at, 0), data.steps.length - 1);
    [...plot.children].forEach((column, index) => column.classList.toggle("pointed", index === pointed));
    readout.textContent =
      pointed == null ? describe(data.total) : `${moment(pointed)}: ${describe(data.steps[pointed], true)}`;
    plot.classList.toggle("leads-on", Boolean(stepLink(pointed)));
    plot.ariaValueNow = pointed ?? data.steps.length - 1;
    plot.ariaValueText = readout.textContent;
  }

  const key = legend?.map((label, layer) => h(`span.key.layer-${layer}`, label)).reverse();
  return {
    element: h(
      `section.card.chart.${name}`,
      h("header", h("h2", title), key),
      figure,
      readout,
      top,
      plot,
      axis,
    ),
    draw(latest) {
      data = latest;
      const most = Math.max(...data.steps.flatMap(layers));
      const href = link?.(data.total, { ...data.scope, since: data.since });
      patch(figure, h("p.figure", href ? h("a", { href }, headline(data.total)) : headline(data.total)));
      top.textContent = most ? scale(most) : "";
      plot.ariaValueMax = data.steps.length - 1;
      fill(plot, columns(data.steps.map(layers)));
      fill(axis, h("span", moment(0)), h("span", "now"));
      point(pointed);
    },
  };
}

export function columns(steps) {
  const most = Math.max(...steps.flat());
  const bar = (value, layer) => {
    const element = h(`i.layer-${layer}`);
    element.style.height = `${(100 * value) / most}%`;
    return element;
  };
  return steps.map((values) =>
    h(
      "span.column",
      values.map((value, layer) => value > 0 && bar(value, layer)),
    ),
  );
}
