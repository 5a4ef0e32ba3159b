// What a delete takes and what it leaves, in words.

import { h } from "../shared/dom.js";
import { count, plural } from "../shared/format.js";
import { threadLink } from "../shared/links.js";

const UPLOADS = " Files that were uploaded separately stay.";

/** Such as "Turn 3 goes" or "Turns 3 to 5 go". `say` gets a function that picks the singular or the plural. */
function span(first, last, say) {
  if (first > last) return "";
  const subject = first === last ? `Turn ${count(first)}` : `Turns ${count(first)} to ${count(last)}`;
  return ` ${subject} ${say((one, many) => (first === last ? one : many))}`;
}

export function keptForForks({ fork_depth: inherited, shared_depth: shared }) {
  return span(inherited + 1, shared, (pick) => {
    const them = pick("it", "them");
    return (
      `${pick("stays", "stay")}, since a fork stands on ${them}. The caller can still read, search and ` +
      `continue ${them} until the last such fork, or the turn itself, is deleted.`
    );
  });
}

export function ofThreadDelete(thread) {
  const { fork_depth: inherited, shared_depth: shared, head_depth: last } = thread;
  const ofTheOriginal = (pick) =>
    thread.parent_is_deleted
      ? `${pick("is", "are")} from a deleted thread, and ${pick("goes", "go")} too unless another fork ` +
        `or thread needs ${pick("it", "them")}.`
      : `${pick("stays", "stay")} in the original thread.`;
  return [
    ["The thread ", h("code", thread.id), " leaves its caller's list."],
    thread.status === "in_progress" && " Its running turn is cancelled.",
    span(Math.max(inherited, shared) + 1, last, (pick) => `${pick("goes", "go")} for good.`),
    keptForForks(thread),
    span(1, inherited, ofTheOriginal),
    UPLOADS,
  ];
}

export function ofTurnDelete(thread, turn) {
  const original = h("a", { href: threadLink(turn.thread_id, turn.id) }, h("code", turn.thread_id));
  const seeds = turn.seed_count;
  return [
    turn.thread_id === thread.id
      ? turn.depth <= thread.shared_depth && "The forks that share this turn lose it too. "
      : [
          h("strong", "This turn is from before the fork. "),
          "It belongs to the original thread, ",
          original,
          ", which loses it too, as does every other fork that shares it. ",
        ],
    thread.status === "in_progress" && turn.depth === thread.head_depth && "It is cancelled first. ",
    "Its prompt, its answer and their files go for good, and the agent will no longer know of it.",
    seeds > 0 &&
      ` The ${plural(seeds, "earlier message")} that came with it ${seeds === 1 ? "stays" : "stay"} ` +
        "until the thread is deleted.",
    thread.title && " The thread keeps its title.",
    UPLOADS,
  ];
}
