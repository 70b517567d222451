// Says whether what is shown is live.

import { byId, marked, patch, setText } from './dom.js';

export function showConnection({ link, signal }) {
  let lostAt;

  function show(tone, word, notice) {
    patch(byId('link'), [marked(tone, word)]);
    byId('workspace').classList.toggle('stale', notice !== '');
    for (const outage of document.querySelectorAll('.outage')) setText(outage, notice);
  }

  link.addEventListener('up', () => {
    lostAt = undefined;
    show('good', 'Live', '');
  }, { signal });
  link.addEventListener('down', () => {
    lostAt ??= new Date();
    show('bad', 'Offline', `Disconnected since ${lostAt.toLocaleTimeString()}. What you see may be out of date. Reconnecting…`);
  }, { signal });
  show('unknown', 'Connecting', '');
}
