// The view of any resource, in the columns that the server gives it.

import { clipped } from './cells.js';
import { age, momentBefore } from './clock.js';
import { span } from './dom.js';
import { currentRoute } from './route.js';

// The server sends ages as text, and declares most of their columns as strings.
const columnsOfAges = ['Last Seen', 'First Seen', 'Last Schedule'];

/** A cell as text, or as the moment that it gives the age of, with the text around that. */
function readCell(column, value, metadata) {
  const text = value !== null && typeof value === 'object' ? JSON.stringify(value) : String(value ?? '');
  if (column.name === 'Age') return { moment: metadata.creationTimestamp };
  const [, before, inner, after] = (column.name === 'Restarts' && text.match(/^(\d+ \()(\w+)( ago\))$/)) || [];
  const moment = momentBefore(column.type === 'date' || columnsOfAges.includes(column.name) ? text : inner);
  return moment === undefined ? { text } : { before, moment, after };
}

function drawCell({ text, before, moment, after }) {
  if (text === undefined) return [before, age(moment), after];
  return /^(<(none|unset|unknown)>)?$/.test(text) ? span('quiet', '–') : clipped(text);
}

export function genericView(resource) {
  const { namespace, wide } = currentRoute();
  const hasNamespaces = resource.namespaced && !namespace;
  // The name always leads, since it is the row's link.
  const isShown = ({ name, priority }) => name !== 'Name' && (wide || !priority);
  return {
    resource,
    title: resource.id,
    style: 'generic',
    parameters: { as: 'Table', includeObject: 'Metadata' },
    columns: ({ columns }) => [
      { name: 'Name', style: 'name' },
      ...(hasNamespaces ? [{ name: 'Namespace' }] : []),
      ...columns.filter(isShown).map(({ name, description }) => ({ name, description })),
    ],
    row({ object: { metadata }, cells }, { columns }) {
      const read = columns.flatMap((column, i) => (isShown(column) ? [readCell(column, cells[i], metadata)] : []));
      return {
        rank: 0,
        words: read.map(({ text }) => text),
        cells: (link) => [link(metadata.name), ...(hasNamespaces ? [metadata.namespace] : []), ...read.map(drawCell)],
      };
    },
  };
}
