// Builds elements. Strings always become text nodes, so users' text can never turn into markup.

/** h("a.quiet", {href, onclick}, "text", child, [more]); null and false children are left out. */
export const h = (selector, ...children) => build("http://www.w3.org/1999/xhtml", selector, children);
export const svg = (selector, ...children) => build("http://www.w3.org/2000/svg", selector, children);

function build(namespace, selector, children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElementNS(namespace, tag || "div");
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), guarded(value));
      else if (name === "value" && tag === "textarea") element.value = value;
      else if (value === true) element.setAttribute(name, "");
      else if (value !== false && value != null) element.setAttribute(name, value);
    }
  }
  return fill(element, children);
}

/** Replaces the element's children, and returns it. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

const TOAST_MS = 8000;
let toastTimer;

export function toast(message) {
  const box = document.getElementById("toast");
  box.textContent = message;
  box.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.hidden = true), TOAST_MS);
}

/** Wraps a handler so that its failure is shown to the user. */
export function guarded(handler) {
  return async (...values) => {
    try {
      await handler(...values);
    } catch (problem) {
      if (problem.name !== "AbortError") toast(problem.message);
    }
  };
}

/** An option is a text, or [value, text]. */
export function select(label, options, value, onchange) {
  const items = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return h(
    "select",
    { "aria-label": label, onchange: (event) => onchange(event.target.value) },
    items.map(([key, text]) => h("option", { value: key, selected: String(key) === String(value) }, String(text))),
  );
}

export function table(titles, rows) {
  const head = h(
    "tr",
    titles.map((title) => h("th", { scope: "col" }, title)),
  );
  const body = rows.map((cells) =>
    h(
      "tr",
      cells.map((cell) => h("td", cell)),
    ),
  );
  return h(".scroll", { tabindex: 0 }, h("table", h("thead", head), h("tbody", body)));
}

export function card(title, ...content) {
  return h("section.card", title && h("h2", title), content);
}
