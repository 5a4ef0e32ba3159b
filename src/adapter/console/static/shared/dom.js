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

function present(children) {
  return children.flat(Infinity).filter((child) => child !== false && child !== "" && child != null);
}
