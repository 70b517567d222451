// Builds and patches elements. A string only ever becomes a text node.

export const byId = (id) => document.getElementById(id);

/** Makes an element. Attributes and children that are undefined are left out. */
export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) made.setAttribute(name, value);
  }
  made.append(...children.filter((child) => child !== undefined));
  return made;
}

export const span = (className, ...children) => element('span', { class: className }, ...children);

/** Words for a state, after a mark whose shape and colour both follow the tone: good, bad, unknown or warning. */
export const marked = (tone, ...children) => span(`mark ${tone}`, ...children);

/** Leaves equal text alone, so that it stays selected and is not announced again. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** Gives a parent the wanted children, keeping those that are equal already, with their focus and selection. */
export function patch(parent, wanted) {
  const present = [...parent.childNodes];
  let end = wanted.length;
  let tail = null;
  while (end > 0 && present.at(-1)?.isEqualNode(wanted[end - 1])) {
    tail = present.pop();
    end--;
  }
  for (let i = 0; i < end; i++) {
    if (!present[i]) parent.insertBefore(wanted[i], tail);
    else if (!present[i].isEqualNode(wanted[i])) present[i].replaceWith(wanted[i]);
  }
  for (const extra of present.slice(end)) extra.remove();
}

/** Returns a function that has draw called soon, and at most five times a second, until the signal is aborted. */
export function batched(draw, signal) {
  const rest = 200;
  let timer;
  let drawnAt = -Infinity;
  const run = () => {
    timer = undefined;
    if (!signal.aborted) draw();
    drawnAt = performance.now();
  };
  return () => {
    timer ??= setTimeout(run, drawnAt + rest - performance.now());
  };
}
