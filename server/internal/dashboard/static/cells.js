// Pieces that the cells of several tables share.

import { element, span } from './dom.js';

const longestCell = 300;

/** Cuts text that would swamp its row. The YAML has all of it. */
export const clipped = (text = '') => (text.length > longestCell ? `${text.slice(0, longestCell)}…` : text);

export const orDash = (text) => clipped(text) || '–';

/** A second, quieter line, if there is anything to say. */
export const aside = (text) => (text ? element('div', { class: 'aside' }, clipped(text)) : undefined);

/** The first few of some items, and how many more there are. */
export function firstOf(items, most, draw) {
  const rest = items.length - most;
  return [...items.slice(0, most).flatMap(draw), rest > 0 ? span('aside rest', `+${rest} more`) : undefined];
}
