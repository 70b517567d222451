// One collection on the page: its counts, and its rows filtered, sorted and drawn in batches.

import { batched, element, marked, patch, setText, span } from './dom.js';
import { Feed, explainRefusal } from './feed.js';
import { addressOfObject, addressOfPage, currentRoute } from './route.js';
import { Table } from './table.js';

const rowsAtOnce = 200;
const collator = new Intl.Collator('en', { numeric: true });
const inOrder = (a, b) => a.rank - b.rank || collator.compare(a.key, b.key);
const counted = (count) => count.toLocaleString('en');

/** Returns a test of lower-case text for all the words of the present filter. */
export function filterTest() {
  const words = currentRoute().filter.toLowerCase().split(/\s+/);
  return (text) => words.every((word) => text.includes(word));
}

/**
 * A view says how to show a resource:
 *   resource, title, style, and perhaps parameters for the watch
 *   columns(feed): each with a name, and perhaps a style and a description
 *   row(entry, feed): a rank to sort by, words to filter by, and cells(link)
 *   tally(rows), perhaps: counts, each with a tone and a label
 * With a preview, only that many rows are shown, and a link to the resource's own page.
 */
export class Panel {
  element;
  tally = element('ul', { class: 'tally' });

  #view;
  #feed;
  #table;
  #limit;
  #rows = [];
  #heading;
  #count = span('quiet');
  #remark = element('p', { class: 'remark', role: 'status' });
  #more;

  constructor({ view, link, signal, preview }) {
    const { resource, title, parameters } = view;
    this.#view = view;
    this.#limit = preview ?? rowsAtOnce;
    this.#table = new Table(title);
    this.#heading = element('h2', { tabindex: -1 }, title);
    this.#more = preview ? element('a', { class: 'more' }) : this.#moreButton();
    this.element = element('section', { class: `panel ${view.style}`, 'aria-label': title },
      element('header', {}, this.#heading, this.#count),
      element('div', { class: 'rows' }, this.#table.element), this.#remark, this.#more);
    const path = resource.pathIn(currentRoute().namespace);
    this.#feed = new Feed({ link, path, parameters, signal, changed: batched(() => this.draw(), signal) });
  }

  #moreButton() {
    const button = element('button', { class: 'more' });
    button.addEventListener('click', () => {
      const firstNew = this.#matching()[this.#limit];
      this.#limit += rowsAtOnce;
      this.draw();
      this.#table.focus(firstNew?.key);
    });
    return button;
  }

  draw() {
    this.#catchUp();
    const matching = this.#matching();
    const inUse = this.#table.keysInUse();
    const shown = matching.filter((row, i) => i < this.#limit || inUse.includes(row.key));
    const focused = this.#table.element.contains(document.activeElement) ? document.activeElement : undefined;
    this.#table.draw(this.#view.columns(this.#feed), shown, (row) => addressOfObject(this.#view.resource, row.key));
    if (focused && document.activeElement !== focused && !inUse.some((key) => this.#table.focus(key))) {
      this.#heading.focus({ preventScroll: true });
    }
    this.#table.element.hidden = shown.length === 0;
    this.#drawCounts(matching.length, shown.length);
    this.#drawTally();
    setText(this.#remark, shown.length > 0 ? '' : this.#whyEmpty());
  }

  // The rows stay in last time's order, which leaves the sort little to do.
  #catchUp() {
    const { entries } = this.#feed;
    this.#rows = this.#rows.filter((row) => entries.get(row.key) === row.entry);
    const known = new Set(this.#rows.map((row) => row.entry));
    for (const entry of entries.values()) {
      if (known.has(entry)) continue;
      const { words, ...row } = this.#view.row(entry, this.#feed);
      const labels = Object.entries(entry.object.metadata.labels ?? {}).map((label) => label.join('='));
      this.#rows.push({ ...row, entry, key: entry.key, text: [entry.key, ...words, ...labels].join(' ').toLowerCase() });
    }
    this.#rows.sort(inOrder);
  }

  #matching() {
    const matches = filterTest();
    return this.#rows.filter((row) => matches(row.text));
  }

  #drawCounts(matching, shown) {
    const all = this.#rows.length;
    setText(this.#count, !this.#feed.isLoaded ? '' : matching === all ? counted(all) : `${counted(matching)} of ${counted(all)}`);
    this.#more.hidden = shown === matching;
    if (this.#more.matches('a')) {
      const { filter } = currentRoute();
      this.#more.href = addressOfPage(this.#view.resource.id, { filter });
      setText(this.#more, `See all ${counted(matching)} ${this.#view.resource.plural}`);
    } else {
      setText(this.#more, `Show ${Math.min(rowsAtOnce, matching - shown)} more`);
    }
  }

  #drawTally() {
    const counts = this.#view.tally?.(this.#rows) ?? [];
    patch(this.tally, counts.map(({ tone, count, label }) => element('li', { class: count > 0 ? tone : 'none' },
      element('strong', {}, this.#feed.isLoaded ? counted(count) : '–'), ' ', marked(tone, label))));
  }

  #whyEmpty() {
    const { resource } = this.#view;
    const { namespace } = currentRoute();
    if (this.#feed.refusal) return explainRefusal(this.#feed.refusal, resource, namespace);
    if (!this.#feed.isLoaded) return 'Loading…';
    if (this.#rows.length > 0) return `No ${resource.plural} match the filter.`;
    return `There are no ${resource.plural}${resource.namespaced && namespace ? ` in the namespace ${namespace}` : ''}.`;
  }
}
