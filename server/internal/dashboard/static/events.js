// The view of Events, the newest first.

import { resourceOf } from './api.js';
import { aside, clipped } from './cells.js';
import { age } from './clock.js';
import { marked, span } from './dom.js';

function row({ object: event }) {
  const { metadata, involvedObject = {}, series, reason, message } = event;
  const seen = series?.lastObservedTime ?? event.lastTimestamp ?? event.eventTime ?? event.firstTimestamp ?? metadata.creationTimestamp;
  const count = series?.count ?? event.count;
  const isWarning = event.type === 'Warning';
  const about = [involvedObject.kind, [involvedObject.namespace, involvedObject.name].filter(Boolean).join('/')].join(' ');
  return {
    isWarning,
    rank: -Date.parse(seen) || 0,
    words: [event.type, reason, message, about],
    cells: (link) => [
      age(seen),
      [
        link(clipped(reason) || 'Event'), ' ',
        isWarning ? marked('warning badge', 'Warning') : undefined,
        count > 1 ? span('quiet', ` ×${count}`) : undefined,
        aside(message),
      ],
      clipped(about),
    ],
  };
}

export const eventsView = {
  resource: resourceOf({ plural: 'events', kind: 'Event', namespaced: true }),
  title: 'Events',
  style: 'events',
  columns: () => [{ name: 'Age', style: 'seen' }, { name: 'Event', style: 'name' }, { name: 'Object', style: 'about' }],
  row,
  tally: (rows) => [{ tone: 'warning', label: 'Warnings', count: rows.filter(({ isWarning }) => isWarning).length }],
};
