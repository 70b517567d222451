// The signed-in page: keeps what is shown in step with the address.

import { Refusal, discover } from './api.js';
import { showConnection } from './connection.js';
import { batched, byId, setText } from './dom.js';
import { inspect } from './inspector.js';
import { offerNamespaces } from './namespaces.js';
import { buildPage, fleetViews, remarkPage } from './pages.js';
import { addressOfPage, amend, currentRoute, go } from './route.js';

/** Returns keep(key, start), which calls start with a signal whenever the key is new, after aborting the last one. */
function slot(signal) {
  let held;
  signal.addEventListener('abort', () => held?.lifetime.abort());
  return (key, start) => {
    if (held?.key === key) return;
    held?.lifetime.abort();
    held = { key, lifetime: new AbortController() };
    start(held.lifetime.signal);
  };
}

export class Workspace {
  #session;
  #keepPage;
  #keepInspector;
  #page;
  // The fleet does without discovery, which is fetched when first needed and on each visit to the list of kinds.
  #resources;
  #discoveryError;

  /** Runs until the session's signal is aborted. */
  constructor(session) {
    const { link, signal } = session;
    this.#session = session;
    this.#keepPage = slot(signal);
    this.#keepInspector = slot(signal);
    showConnection(session);
    offerNamespaces(session);

    // Batched because browsers limit how often an address may change.
    const applyFilter = batched(() => {
      amend({ filter: byId('filter').value });
      this.#page.draw();
    }, signal);
    byId('filter').addEventListener('input', applyFilter, { signal });
    byId('wide').addEventListener('change', ({ target }) => go({ wide: target.checked ? 'true' : '' }), { signal });
    addEventListener('hashchange', () => this.#follow(), { signal });
    link.addEventListener('up', () => this.#discoveryError && this.#discover(), { signal });
    signal.addEventListener('abort', () => byId('content').replaceChildren());
    this.#follow();
  }

  async #discover() {
    try {
      this.#resources = await discover(this.#session.token);
      this.#discoveryError = undefined;
    } catch (error) {
      this.#discoveryError = error instanceof Refusal ? error.message : 'The server cannot be reached.';
    }
    if (!this.#session.signal.aborted) this.#draw();
  }

  #follow() {
    const { page, kind, open, filter } = currentRoute();
    byId('filter').value = filter;
    const isListOfKinds = page === 'kinds' && !kind && this.#page?.title !== 'All kinds';
    if (isListOfKinds || (!this.#resources && (page === 'kinds' || (open && !this.#target(open))))) this.#discover();
    this.#draw();
  }

  #draw() {
    const route = currentRoute();
    const known = route.page === 'kinds' && (this.#resources?.size ?? this.#discoveryError);
    this.#keepPage(JSON.stringify([route.page, route.kind, route.namespace, route.wide, known]), (signal) => this.#turnTo(route, signal));
    this.#page.draw();
    this.#drawControls(route);

    const target = this.#target(route.open);
    const dismiss = () => go({ open: '' });
    this.#keepInspector(target && route.open, (signal) => target && inspect(target, { link: this.#session.link, signal, dismiss }));
  }

  #turnTo(route, signal) {
    const hadFocus = byId('content').contains(document.activeElement) || document.activeElement === document.body;
    this.#page = route.page === 'kinds' && !this.#resources
      ? remarkPage('All kinds', this.#discoveryError ? `The kinds are not known. ${this.#discoveryError} Reload to try again.` : 'Loading…')
      : buildPage(route, { link: this.#session.link, signal, resources: this.#resources });
    byId('content').replaceChildren(...this.#page.elements);
    setText(byId('title'), this.#page.title);
    document.title = `${this.#page.title} · Coracle`;
    scrollTo(0, 0);
    if (hadFocus) byId('title').focus({ preventScroll: true });
  }

  #drawControls(route) {
    for (const id of ['filter', 'namespace', 'wide']) byId(id).hidden = !this.#page.controls[id];
    byId('wide').control.checked = route.wide !== '';
    for (const tab of document.querySelectorAll('nav a')) {
      tab.href = addressOfPage(tab.dataset.page);
      tab.setAttribute('aria-current', tab.dataset.page === route.page ? 'page' : 'false');
    }
  }

  #target(open) {
    const [id, namespace, name] = open.split('/');
    const resource = fleetViews.find((view) => view.resource.id === id)?.resource ?? this.#resources?.get(id);
    return resource && name ? { resource, namespace, name } : undefined;
  }
}
