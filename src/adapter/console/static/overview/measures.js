// What each of the overview's charts shows of a period's figures.

import { NONE, compact, count, duration, percent, plural } from "../shared/format.js";
import { failuresLink } from "../shared/links.js";

export const tokens = (it) => it.input_tokens + it.output_tokens;
// The server counts in bins, so more digits would claim too much.
export const roughly = (seconds) => duration(seconds && +seconds.toPrecision(2));

export const MEASURES = [
  {
    name: "turns",
    title: "Turns",
    headline: (it) => count(it.turns),
    describe: (it, alone) =>
      `${alone ? `${plural(it.turns, "turn")}, ` : ""}${count(it.cancelled)} cancelled`,
    layers: (it) => [0, it.turns],
    scale: compact,
  },
  {
    name: "failures",
    title: "Failures",
    headline: (it) => count(it.failed),
    describe: (it, alone) =>
      it.turns
        ? `${alone ? `${count(it.failed)}, ` : ""}${percent(it.failed, it.turns)} of turns`
        : "no turns",
    layers: (it) => [0, it.failed],
    link: (it, scope) => it.failed > 0 && failuresLink(scope),
    scale: compact,
  },
  {
    name: "first-delta",
    title: "Time to first text",
    legend: ["p95", "median"],
    headline: (it) => roughly(it.first_delta_median),
    describe: (it) =>
      it.first_delta_median
        ? `median ${roughly(it.first_delta_median)}, p95 ${roughly(it.first_delta_p95)}`
        : "no text",
    layers: (it) => [it.first_delta_p95 ?? 0, it.first_delta_median ?? 0],
    scale: roughly,
  },
  {
    name: "tokens",
    title: "Tokens",
    legend: ["in", "out"],
    headline: (it) => (tokens(it) ? count(tokens(it)) : NONE),
    describe: (it) =>
      tokens(it) ? `${count(it.input_tokens)} in, ${count(it.output_tokens)} out` : "none reported",
    layers: (it) => [tokens(it), it.output_tokens],
    scale: compact,
  },
];
