// A live copy of one collection, which resumes after a break and starts again when it cannot.

import { backoff } from './link.js';

export class Feed {
  /** By namespace and name. An entry is replaced, never changed. In Table form it has cells, and only the object's metadata. */
  entries = new Map();
  columns = [];
  isLoaded = false;
  /** The Status of a refusal that still stands. */
  refusal;

  #source;
  #version = '';
  // The present objects gather here until all have come, and then replace the entries: so none that has gone is left behind.
  #arriving;
  #arrivingColumns = [];
  #stop;
  #retry;
  #failures = 0;

  /** Follows a path, with some more parameters, until the signal is aborted. */
  constructor({ link, path, parameters, changed, signal }) {
    this.#source = { link, path, parameters, changed };
    link.addEventListener('up', () => this.#subscribe(), { signal });
    signal.addEventListener('abort', () => {
      clearTimeout(this.#retry);
      this.#stop?.();
    });
    this.#subscribe();
  }

  #subscribe() {
    const { link, path, parameters } = this.#source;
    clearTimeout(this.#retry);
    if (!link.isUp) return;
    const query = new URLSearchParams({ ...parameters, allowWatchBookmarks: true });
    if (this.#version) query.set('resourceVersion', this.#version);
    this.#arriving = this.#version ? undefined : new Map();
    this.#stop = link.subscribe(`${path}?${query}`, (event) => {
      this.#receive(event);
      this.#source.changed();
    });
  }

  #receive({ type, object }) {
    if (type === 'ERROR') return this.#fail(object);
    if (type === 'END') return this.#startAgain(); // the kind's definition has changed or gone
    if (this.#arriving) {
      this.#arrivingColumns = object.columnDefinitions ?? this.#arrivingColumns;
    } else if (object.columnDefinitions && JSON.stringify(object.columnDefinitions) !== JSON.stringify(this.columns)) {
      return this.#startAgain(); // it changed during a break
    }
    if (type !== 'BOOKMARK') {
      this.#store(type, object);
    } else if (this.#arriving) {
      this.entries = this.#arriving;
      this.columns = this.#arrivingColumns;
      this.#arriving = this.refusal = undefined;
      this.isLoaded = true;
    }
    if (this.#arriving) return;
    this.#version = object.metadata.resourceVersion;
    this.#failures = 0;
  }

  #store(type, sent) {
    const { object, cells } = this.#source.parameters?.as === 'Table' ? sent.rows[0] : { object: sent };
    delete object.metadata.managedFields;
    const key = `${object.metadata.namespace ?? ''}/${object.metadata.name}`;
    const target = this.#arriving ?? this.entries;
    if (type === 'DELETED') target.delete(key);
    else target.set(key, { key, object, cells });
  }

  // Every refusal is tried again, since rights can be given and kinds added.
  #fail(status) {
    if (status.code !== 410) {
      this.refusal = status;
      this.entries = new Map();
      this.isLoaded = false;
    }
    this.#startAgain();
  }

  #startAgain() {
    this.#stop();
    this.#version = '';
    this.#retry = setTimeout(() => this.#subscribe(), backoff(this.#failures++, 30_000));
  }
}

/** Says why a resource is not shown. */
export function explainRefusal({ code, message }, resource, namespace) {
  if (code === 404) return `This server does not serve ${resource.plural}.`;
  if (code !== 403) return `The server refused to send ${resource.plural}: ${message}`;
  if (!resource.namespaced) return `You may not see ${resource.plural}.`;
  if (namespace) return `You may not see ${resource.plural} in the namespace ${namespace}.`;
  return `You may not see ${resource.plural} across all namespaces. If you have rights in one, enter it above.`;
}
