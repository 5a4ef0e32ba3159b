// Builds elements. A string child always becomes a text node, so nothing is ever parsed as markup.

/** `h("a.button", {href, onclick}, "text", child)`. Children and attributes that are false or null are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

/**
 * Sets the child elements. One that stays is not touched, so it keeps its selection and its scrolling.
 * If the focus is removed, it goes to the new element with the same `data-key` or link.
 */
export function fill(parent, ...children) {
  const keyOf = (element) => element.dataset.key ?? element.getAttribute("href");
  const focus = document.activeElement;
  const focused = parent.contains(focus) && keyOf(focus);
  const wanted = present(children);
  for (const child of [...parent.childNodes]) if (!wanted.includes(child)) child.remove();
  wanted.forEach(
    (child, at) =>
      parent.childNodes[at] === child || parent.insertBefore(child, parent.childNodes[at] ?? null),
  );
  if (!focused || focus.isConnected) return;
  const again = [...parent.querySelectorAll("[data-key], [href]")].find((it) => keyOf(it) === focused);
  again?.focus({ preventScroll: true });
}

/**
 * Makes `old` read as `fresh`, and gives it back. Nodes that are alike stay, with their listeners, so text
 * that only grows stays selected and an open part stays open.
 */
export function patch(old, fresh) {
  if (old instanceof Text) {
    if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.length));
    else old.data = fresh.data;
    return old;
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  const spare = Map.groupBy(old.childNodes, likeness);
  const children = [...fresh.childNodes].map((child) => {
    const alike = spare.get(likeness(child))?.shift();
    return alike ? patch(alike, child) : child;
  });
  fill(old, children);
  return old;
}

function likeness(node) {
  const attributes = [...(node.attributes ?? [])].filter(({ name }) => name !== "open");
  return JSON.stringify([node.nodeName, attributes.map(({ name, value }) => [name, value])]);
}

function present(children) {
  return children.flat(Infinity).filter((child) => child !== false && child !== "" && child != null);
}
