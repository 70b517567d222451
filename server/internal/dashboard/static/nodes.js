// The view of nodes. Those that are not known to be ready come first.

import { resourceOf } from './api.js';
import { aside, firstOf, orDash } from './cells.js';
import { age } from './clock.js';
import { element, marked, span } from './dom.js';

const ready = { rank: 2, tone: 'good', word: 'Ready', label: 'Nodes ready' };
const notReady = { rank: 0, tone: 'bad', word: 'Not ready', label: 'Not ready' };
const unknown = { rank: 1, tone: 'unknown', word: 'Unknown', label: 'Unknown' };

const scales = { '': 1, m: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12, P: 1e15, Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30, Ti: 2 ** 40, Pi: 2 ** 50 };

function amount(quantity = '') {
  const [, number, suffix] = quantity.match(/^([\d.]+(?:e[-+]?\d+)?)([a-zA-Z]{0,2})$/) ?? [];
  return number * scales[suffix];
}

function cpus(quantity) {
  const count = amount(quantity);
  return Number.isNaN(count) ? orDash(quantity) : String(Number(count.toFixed(3)));
}

function memory(quantity) {
  const mebibytes = amount(quantity) / scales.Mi;
  if (!(mebibytes >= 1)) return orDash(quantity);
  return mebibytes < 1024 ? `${Math.round(mebibytes)} MiB` : `${(mebibytes / 1024).toFixed(1)} GiB`;
}

function row({ object: { metadata, spec = {}, status = {} } }) {
  const condition = status.conditions?.find(({ type }) => type === 'Ready') ?? {};
  const health = condition.status === 'True' ? ready : condition.status === 'False' ? notReady : unknown;
  const since = condition.lastTransitionTime;
  const why = health === ready ? '' : condition.message || condition.reason || '';
  const cordoned = spec.unschedulable ? 'Cordoned' : '';
  const addresses = (status.addresses ?? []).map(({ address }) => address).filter((address) => address !== metadata.name);
  const { architecture, osImage } = status.nodeInfo ?? {};
  return {
    health,
    rank: health.rank,
    words: [health.word, why, cordoned, ...addresses, architecture, osImage],
    cells: (link) => [
      [link(metadata.name), aside(cordoned)],
      [element('div', {}, marked(health.tone, health.word), since ? span('quiet', ' for ', age(since)) : undefined), aside(why)],
      addresses.length > 0 ? firstOf(addresses, 2, (address) => [span('address', orDash(address)), ' ']) : '–',
      orDash(osImage),
      orDash(architecture),
      cpus(status.capacity?.cpu),
      memory(status.capacity?.memory),
    ],
  };
}

export const nodesView = {
  resource: resourceOf({ plural: 'nodes', kind: 'Node', namespaced: false }),
  title: 'Nodes',
  style: 'nodes',
  columns: () => [
    { name: 'Name', style: 'name' },
    { name: 'Health', style: 'health' },
    { name: 'Addresses', style: 'addresses' },
    { name: 'System', style: 'system' },
    { name: 'Arch', style: 'arch', description: 'Architecture' },
    { name: 'CPUs', style: 'cpus number' },
    { name: 'Memory', style: 'memory number' },
  ],
  row,
  tally: (rows) => [ready, notReady, unknown].map((health) => ({ ...health, count: rows.filter((each) => each.health === health).length })),
};
