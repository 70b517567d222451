// What each address shows. A page has a title, elements, the controls that apply to it, and draw().

import { element, patch, span } from './dom.js';
import { endpointsView } from './endpoints.js';
import { eventsView } from './events.js';
import { genericView } from './generic.js';
import { nodesView } from './nodes.js';
import { Panel, filterTest } from './panel.js';
import { addressOfPage } from './route.js';

export const fleetViews = [nodesView, endpointsView, eventsView];
const previews = { nodes: 10, endpoints: 8, events: 8 };

function pageOfPanels(title, panels, controls) {
  return {
    title,
    controls,
    elements: [
      element('div', { class: 'tallies' }, ...panels.map((panel) => panel.tally)),
      element('div', { class: panels.length > 1 ? 'panels several' : 'panels' }, ...panels.map((panel) => panel.element)),
    ],
    draw: () => panels.forEach((panel) => panel.draw()),
  };
}

export function remarkPage(title, text) {
  return { title, controls: {}, elements: [element('p', { class: 'panel remark', role: 'status' }, text)], draw() {} };
}

function kindsPage(resources) {
  const list = element('div', { class: 'kinds' });
  const drawGroup = ([group, members]) => element('section', { class: 'panel' },
    element('header', {}, element('h2', {}, group || 'core')),
    element('ul', {}, ...members.sort((a, b) => a.kind.localeCompare(b.kind)).map(({ id, kind, shortNames }) =>
      element('li', {}, element('a', { href: addressOfPage('kinds', { kind: id }) }, kind), ' ', span('quiet', shortNames.join(', '))))));
  const draw = () => {
    const matches = filterTest();
    const found = [...resources.values()].filter(({ id, kind, shortNames }) => matches([id, kind, ...shortNames].join(' ').toLowerCase()));
    const groups = [...new Set(found.map(({ group }) => group))].sort().map((group) => [group, found.filter((each) => each.group === group)]);
    patch(list, found.length > 0 ? groups.map(drawGroup) : [element('p', { class: 'remark' }, 'No kinds match the filter.')]);
  };
  return { title: 'All kinds', controls: { filter: true }, elements: [list], draw };
}

/** Builds the page of a route, whose watches last until the signal is aborted. Only "kinds" needs the resources from discovery. */
export function buildPage({ page, kind }, { link, signal, resources }) {
  if (page === 'fleet') {
    const panels = fleetViews.map((view) => new Panel({ view, link, signal, preview: previews[view.resource.id] }));
    return pageOfPanels('Fleet', panels, { filter: true, namespace: true });
  }
  if (page === 'kinds' && !kind) return kindsPage(resources);
  const isGeneric = page === 'kinds' && resources.has(kind);
  const view = isGeneric ? genericView(resources.get(kind)) : fleetViews.find(({ resource }) => resource.id === page);
  if (!view) return remarkPage('Not found', page === 'kinds' ? `This server does not serve ${kind}.` : 'There is no such page.');
  const controls = { filter: true, namespace: view.resource.namespaced, wide: isGeneric };
  return pageOfPanels(isGeneric ? view.resource.kind : view.title, [new Panel({ view, link, signal })], controls);
}
