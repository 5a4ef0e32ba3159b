// Line icons on a grid of 16.

const SVG = "http://www.w3.org/2000/svg";
const PATHS = {
  chat: "M2.5 3h11v8H7l-3 2.5V11H2.5z",
  list: "M2.5 4h11M2.5 8h11M2.5 12h7",
  chart: "M3 13V8M8 13V3M13 13V6",
  copy: "M5.5 5.5h8v8h-8zM10.5 3.5v-1h-8v8h1",
  file: "M4 2h5l3.5 3.5V14H4zM9 2v3.5h3.5",
  image: "M2.5 3h11v10h-11zM2.5 11 6 7.5l4 4 1.5-1.5 2 2M10.5 6v.1",
  steps: "m3.5 4 4 4-4 4M8.5 4l4 4-4 4",
  send: "M8 13V3M3.5 7.5 8 3l4.5 4.5",
  stop: "M4 4h8v8H4z",
  again: "M13 8a5 5 0 1 1-1.6-3.7M12 1.8v3h-3",
  plus: "M8 3v10M3 8h10",
  close: "m4 4 8 8M12 4l-8 8",
  trash: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.7 9h6.6l.7-9",
  fork: "M4 2v12M4 10c0-3 8-1 8-5V2",
  tool: "m5 4.5-3.5 3.5L5 11.5M11 4.5l3.5 3.5-3.5 3.5M9 3 7 13",
  thought: "M6 14h4M5.8 11.5c0-2-2-2.5-2-5.3a4.2 4.2 0 0 1 8.4 0c0 2.8-2 3.3-2 5.3z",
  alert: "M8 2 1.5 13.5h13zM8 6.5v3M8 11.5v.1",
  search: "M11.5 7a4.5 4.5 0 1 1-9 0 4.5 4.5 0 0 1 9 0M10.3 10.3 14 14",
  options: "M2 5h12M2 11h12M6 3v4M10 9v4",
  exchange: "M2.5 5.5h11L11 3M13.5 10.5h-11L5 13",
};

export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("class", "icon");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name]);
  return svg;
}
