// The view of Endpoints: where each service is. Those with an address that is not ready come first.

import { resourceOf } from './api.js';
import { aside, firstOf } from './cells.js';
import { element, marked, span } from './dom.js';

const portText = ({ port, protocol }) => (protocol === 'TCP' ? port : `${port}/${protocol}`);

function placesOf(subsets) {
  const within = (list, isReady) => subsets.flatMap((subset) => (subset[list] ?? []).map(({ ip, nodeName = '', hostname = '' }) => {
    const ports = (subset.ports ?? []).map(portText).join(', ');
    const host = ip.includes(':') ? `[${ip}]` : ip;
    return { isReady, address: ports ? `${host}:${ports}` : ip, node: nodeName || hostname };
  }));
  return [...within('notReadyAddresses', false), ...within('addresses', true)];
}

function drawPlace({ isReady, address, node }) {
  return element('div', { class: 'place' },
    marked(isReady ? 'good' : 'bad', span('address', address)), ' ',
    span('quiet', node, ' ', isReady ? span('unseen', 'ready') : span('fault', 'not ready')));
}

function row({ object: { metadata, subsets = [] } }) {
  const places = placesOf(subsets);
  const ready = places.filter(({ isReady }) => isReady).length;
  const notReady = places.length - ready;
  const portNames = subsets.flatMap(({ ports = [] }) => ports.map(({ name }) => name));
  return {
    ready,
    notReady,
    rank: notReady > 0 ? 0 : 1,
    words: [notReady > 0 ? 'not ready' : '', ...portNames, ...places.flatMap(({ address, node }) => [address, node])],
    cells: (link) => [
      [link(metadata.name), aside(metadata.namespace)],
      `${ready} of ${places.length}`,
      places.length > 0 ? firstOf(places, 5, drawPlace) : span('quiet', 'None'),
    ],
  };
}

export const endpointsView = {
  resource: resourceOf({ plural: 'endpoints', kind: 'Endpoints', namespaced: true }),
  title: 'Endpoints',
  style: 'endpoints',
  columns: () => [{ name: 'Service', style: 'name' }, { name: 'Ready', style: 'share' }, { name: 'Address and node', style: 'places' }],
  row,
  tally: (rows) => [
    { tone: 'good', label: 'Addresses ready', count: rows.reduce((sum, { ready }) => sum + ready, 0) },
    { tone: 'bad', label: 'Not ready', count: rows.reduce((sum, { notReady }) => sum + notReady, 0) },
  ],
};
