// The few plain requests. Objects all come over the socket.

import { noteServerDate } from './clock.js';

/** An answer that is not a success. Any other error means that there was no answer. */
export class Refusal extends Error {
  constructor(code) {
    super(`The server answered with status ${code}.`);
    this.code = code;
  }
}

async function request(token, path, { headers, ...options }) {
  const response = await fetch(path, {
    ...options,
    headers: { ...headers, Authorization: `Bearer ${token}` },
    credentials: 'omit',
    cache: 'no-store',
    signal: AbortSignal.timeout(20_000),
  });
  noteServerDate(response.headers.get('Date'));
  if (!response.ok) throw new Refusal(response.status);
  return response.json();
}

/** The name of the token's user, which is empty if the server takes the token but will not say. */
export async function whoami(token) {
  try {
    const options = { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: '{}' };
    return (await request(token, '/apis/authentication.k8s.io/v1/selfsubjectreviews', options)).status.userInfo.username;
  } catch (error) {
    if (error.code === 403 || error.code === 404) return '';
    throw error;
  }
}

/** What the page needs to know of a resource. Its id is the name that kubectl takes. */
export function resourceOf({ group = '', version = 'v1', plural, kind, namespaced, shortNames = [] }) {
  const root = group ? `/apis/${group}/${version}` : `/api/${version}`;
  // What no namespace's name can have stays out of the path, and still matches nothing.
  const within = (namespace) => (namespaced && namespace ? `/namespaces/${namespace.replace(/[^a-z\d-]/g, '_')}` : '');
  return {
    id: group ? `${plural}.${group}` : plural,
    group, plural, kind, namespaced, shortNames,
    pathIn: (namespace) => `${root}${within(namespace)}/${plural}`,
  };
}

/** The resources that can be watched, by id, each in the most preferred version that has it. */
export async function discover(token) {
  const headers = { Accept: 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList' };
  const lists = await Promise.all(['/api', '/apis'].map((path) => request(token, path, { headers })));
  const found = new Map();
  for (const { metadata, versions } of lists.flatMap((list) => list.items ?? [])) {
    for (const { version, resources } of versions) {
      for (const { resource: plural, responseKind, scope, verbs, shortNames } of resources ?? []) {
        if (!verbs?.includes('watch')) continue;
        const resource = resourceOf({ group: metadata.name, version, plural, kind: responseKind.kind, namespaced: scope === 'Namespaced', shortNames });
        if (!found.has(resource.id)) found.set(resource.id, resource);
      }
    }
  }
  return found;
}
