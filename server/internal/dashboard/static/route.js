// The page's address, which lives in the URL's fragment: #/kinds/deployments.apps?namespace=a&filter=b&open=...

const options = ['namespace', 'filter', 'wide', 'open'];

export function currentRoute() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const [page, kind = ''] = path.split('/');
  const given = new URLSearchParams(query);
  return { page: page || 'fleet', kind, ...Object.fromEntries(options.map((name) => [name, given.get(name) ?? ''])) };
}

/** The present address with some changes. */
export function addressWith(changes) {
  const route = { ...currentRoute(), ...changes };
  const query = String(new URLSearchParams(options.filter((name) => route[name]).map((name) => [name, route[name]])));
  return `#/${route.page}${route.kind && `/${route.kind}`}${query && `?${query.replaceAll('%2F', '/')}`}`;
}

/** The address of another page, to which only the namespace carries over. */
export const addressOfPage = (page, changes) => addressWith({ page, kind: '', filter: '', wide: '', open: '', ...changes });

export const addressOfObject = (resource, key) => addressWith({ open: `${resource.id}/${key}` });

export function go(changes) {
  location.hash = addressWith(changes);
}

/** Changes the address without a step in the history, and without a hashchange event. */
export function amend(changes) {
  history.replaceState(null, '', addressWith(changes));
}
