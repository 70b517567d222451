// The dialog that shows one object as live YAML.

import { batched, byId, element, patch, setText, span } from './dom.js';
import { Feed, explainRefusal } from './feed.js';
import { yamlLines } from './yaml.js';

const concealed = '(hidden)';

const mapValues = (map, change) => Object.fromEntries(Object.entries(map).map(([key, value]) => [key, change(value)]));

function conceal(secret) {
  const copy = structuredClone(secret);
  if (copy.data) copy.data = mapValues(copy.data, () => concealed);
  // Tools such as kubectl apply keep the whole manifest in an annotation.
  const { annotations } = copy.metadata;
  if (annotations) copy.metadata.annotations = mapValues(annotations, (text) => (/\b(data|stringData)\W*:/.test(text) ? concealed : text));
  return copy;
}

function drawLine({ lead, key, text }) {
  const line = span('line', lead, key ? span('key', key) : undefined, `${text}\n`);
  line.style.setProperty('--depth', lead.length);
  return line;
}

async function copyYaml() {
  const isCopied = await navigator.clipboard.writeText(byId('yaml').textContent).then(() => true, () => false);
  byId('copy').textContent = isCopied ? 'Copied' : 'Not copied';
  setTimeout(() => (byId('copy').textContent = 'Copy'), 2000);
}

/** Shows an object until the signal is aborted. It calls dismiss when the user wants that. */
export function inspect({ resource, namespace, name }, { link, signal, dismiss }) {
  const dialog = byId('inspector');
  const remark = dialog.querySelector('.remark');
  const isSecret = resource.id === 'secrets';
  let isRevealed = false;
  let object;

  function draw() {
    const present = feed.entries.get(`${namespace}/${name}`)?.object;
    object = feed.refusal ? undefined : present ?? object;
    if (feed.refusal) setText(remark, explainRefusal(feed.refusal, resource, namespace));
    else if (!feed.isLoaded) setText(remark, 'Loading…');
    else setText(remark, present ? '' : object ? 'This object has been deleted. This is how it was last seen.' : 'There is no such object.');
    patch(byId('yaml'), object ? yamlLines(isSecret && !isRevealed ? conceal(object) : object).map(drawLine) : []);
    byId('copy').hidden = !object;
    byId('reveal').hidden = !object || !isSecret;
    setText(byId('reveal'), isRevealed ? 'Hide values' : 'Show values');
  }

  const parameters = { fieldSelector: `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}` };
  const feed = new Feed({ link, path: resource.pathIn(namespace), parameters, signal, changed: batched(draw, signal) });
  const on = (target, type, listener) => target.addEventListener(type, listener, { signal });
  on(byId('copy'), 'click', copyYaml);
  on(byId('close'), 'click', () => dialog.close());
  on(dialog, 'pointerdown', ({ target }) => target === dialog && dialog.close());
  on(dialog, 'close', () => dialog.open || dismiss());
  on(byId('reveal'), 'click', () => {
    isRevealed = !isRevealed;
    draw();
  });
  signal.addEventListener('abort', () => {
    dialog.close();
    for (const id of ['yaml', 'inspected']) byId(id).replaceChildren();
  });

  byId('inspected').replaceChildren(element('div', { class: 'aside' }, namespace ? `${resource.kind} in ${namespace}` : resource.kind), name);
  draw();
  dialog.showModal();
}
