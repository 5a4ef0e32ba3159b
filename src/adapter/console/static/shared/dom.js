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

/** Replaces the children. The focus goes to the new element with the same `data-key` or link. */
export function fill(parent, ...children) {
  const keyOf = (element) => element.dataset.key ?? element.getAttribute("href");
  const focused = parent.contains(document.activeElement) && keyOf(document.activeElement);
  parent.replaceChildren(...present(children));
  if (!focused) return;
  const again = [...parent.querySelectorAll("[data-key], [href]")].find((it) => keyOf(it) === focused);
  again?.focus({ preventScroll: true });
}

function present(children) {
  return children.flat(Infinity).filter((child) => child !== false && child !== "" && child != null);
}
