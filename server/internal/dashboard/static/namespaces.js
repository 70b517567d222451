// The choice of namespace: a list, or a text field for a user who may not see the list.

import { batched, byId, element, patch } from './dom.js';
import { Feed } from './feed.js';
import { currentRoute, go } from './route.js';

/** Runs the control until the signal is aborted. */
export function offerNamespaces({ link, signal }) {
  const [list, field] = ['select', 'input'].map((tag) => byId('namespace').querySelector(tag));

  function draw() {
    const { namespace } = currentRoute();
    const names = new Set([namespace, ...[...feed.entries.values()].map(({ object }) => object.metadata.name), '']);
    patch(list, [...names].sort().map((name) => element('option', { value: name }, name || 'All namespaces')));
    list.value = namespace;
    list.hidden = Boolean(feed.refusal);
    field.hidden = !list.hidden;
  }

  function followRoute() {
    field.value = currentRoute().namespace;
    draw();
  }

  const feed = new Feed({ link, path: '/api/v1/namespaces', parameters: { as: 'Table' }, signal, changed: batched(draw, signal) });
  byId('namespace').addEventListener('change', ({ target }) => go({ namespace: target.value.trim() }), { signal });
  addEventListener('hashchange', followRoute, { signal });
  signal.addEventListener('abort', () => list.replaceChildren());
  followRoute();
}
