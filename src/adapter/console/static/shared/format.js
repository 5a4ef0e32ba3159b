// Numbers, times and JSON as people read them.

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const NONE = "–";

export const count = (number) => number.toLocaleString("en");
export const compact = (number) => (number < 10_000 ? count(number) : COMPACT.format(number));
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** A cost, from its exact digits. It keeps four that matter and two decimals, so a small one is never 0. */
export function money(digits) {
  const maximumFractionDigits = +digits ? Math.max(2, 3 - Math.floor(Math.log10(digits))) : 2;
  return new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits }).format(digits);
}

export function percent(part, whole) {
  if (!whole) return NONE;
  return part && part / whole < 0.001 ? "<0.1%" : `${+((100 * part) / whole).toFixed(1)}%`;
}

export function duration(seconds) {
  if (seconds == null) return NONE;
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${+seconds.toFixed(1)} s`;
  return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} KiB` : `${+(bytes / 2 ** 20).toFixed(1)} MiB`;
}

export function dateTime(seconds, parts = { dateStyle: "medium", timeStyle: "medium" }) {
  return new Date(seconds * 1000).toLocaleString(undefined, parts);
}

export function ago(seconds) {
  const minutes = Math.floor((Date.now() / 1000 - seconds) / 60);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : dateTime(seconds, { dateStyle: "medium" });
}

/** Like `JSON.parse`, but a number keeps its digits when it is written again, however many it has. */
export function parseExactly(text) {
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context ? JSON.rawJSON(context.source) : value,
  );
}

/** Indented if it is JSON, and otherwise as it is. */
export function pretty(text) {
  try {
    return JSON.stringify(parseExactly(text), null, 2);
  } catch {
    return text;
  }
}
