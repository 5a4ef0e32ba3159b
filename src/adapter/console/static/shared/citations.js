// An answer's sources: a number in the text where each one's span ends, and a list below it.

import { h } from "./dom.js";

const WEB = /^https?:\/\//i;

const addressOf = (citation) => citation.url ?? citation.file_id;

/** `citations` are OpenAI's annotations. With `atEnd`, the text is not the one that their offsets count in. */
export function cited(text, citations, atEnd) {
  if (!citations.length) return { marked: text };
  const characters = [...text]; // offsets count code points
  const endOf = (citation) => (atEnd ? characters.length : (citation.end_index ?? citation.index));
  const sources = new Map();
  const marked = [];
  let at = 0;
  for (const citation of citations.toSorted((one, other) => endOf(one) - endOf(other))) {
    const address = addressOf(citation);
    if (!sources.has(address)) sources.set(address, { number: sources.size + 1, line: source(citation) });
    marked.push(characters.slice(at, endOf(citation)).join(""), h("sup", `[${sources.get(address).number}]`));
    at = endOf(citation);
  }
  marked.push(characters.slice(at).join(""));
  const lines = [...sources.values()].map(({ line }) => line);
  return { marked, sources: h("ol.sources", { "aria-label": "Sources" }, lines) };
}

/** The address is always shown, since a model chose both it and the title. */
function source(citation) {
  const address = addressOf(citation);
  const title = citation.title ?? citation.filename;
  const label = h("bdi", title);
  const link = { href: address, target: "_blank", rel: "noopener noreferrer" };
  return h(
    "li",
    WEB.test(address) ? h("a", link, label) : label,
    address !== title && [" ", h("bdi.muted", address)],
  );
}
