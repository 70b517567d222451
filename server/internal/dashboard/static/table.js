// A table whose rows outlive a redraw, and so keep their focus, selection and place.

import { element, patch } from './dom.js';

export class Table {
  // The roles are spelt out because the layout for phones makes some browsers forget them.
  #head = element('tr', { role: 'row' });
  #body = element('tbody', { role: 'rowgroup' });
  #drawn = new Map();
  #columns = [];
  element;

  constructor(label) {
    this.element = element('table', { role: 'table', 'aria-label': label }, element('thead', { role: 'rowgroup' }, this.#head), this.#body);
    this.#body.addEventListener('click', ({ target }) => {
      if (!target.closest('a') && getSelection().isCollapsed) target.closest('tr').querySelector('a')?.click();
    });
  }

  /** The keys of the rows that the user is at, by focus or by selection. */
  keysInUse() {
    const selection = getSelection();
    const places = [document.activeElement, ...(selection.isCollapsed ? [] : [selection.anchorNode, selection.focusNode])];
    return [...this.#drawn].filter(([, { tr }]) => places.some((place) => tr.contains(place))).map(([key]) => key);
  }

  /**
   * Shows rows in the order given. A row has a key, and cells(link), which gives the content for each column and calls link once.
   * One that is the same object as last time is taken to be unchanged.
   */
  draw(columns, rows, addressOf) {
    this.#setColumns(columns);
    const wanted = new Set(rows.map((row) => row.key));
    for (const [key, { tr }] of this.#drawn) {
      if (wanted.has(key)) continue;
      tr.remove();
      this.#drawn.delete(key);
    }
    // Unchanged rows are in order already, so only the others may have to move.
    let next = null;
    for (const row of rows.toReversed()) {
      const { tr = element('tr', { role: 'row' }), row: before } = this.#drawn.get(row.key) ?? {};
      const href = addressOf(row);
      if (before === row) {
        tr.querySelector('a').setAttribute('href', href);
      } else {
        this.#fill(tr, row, href);
        if (!tr.parentNode || tr.nextSibling !== next) this.#body.insertBefore(tr, next);
        this.#drawn.set(row.key, { tr, row });
      }
      next = tr;
    }
  }

  /** Puts the focus on a row's link, if there is such a row. */
  focus(key) {
    const link = this.#drawn.get(key)?.tr.querySelector('a');
    link?.focus({ preventScroll: true });
    return Boolean(link);
  }

  #setColumns(columns) {
    if (JSON.stringify(columns) === JSON.stringify(this.#columns)) return;
    this.#columns = columns;
    this.#head.replaceChildren(...columns.map(({ name, style, description }) =>
      element('th', { role: 'columnheader', scope: 'col', class: style, title: description }, name)));
    this.#body.replaceChildren();
    this.#drawn.clear();
  }

  #fill(tr, row, href) {
    const cells = row.cells((text) => element('a', { href }, text));
    patch(tr, this.#columns.map(({ name, style }, i) =>
      element('td', { role: 'cell', class: style, 'data-column': name }, ...[cells[i]].flat())));
  }
}
