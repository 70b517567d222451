// Signing in and out. The token is kept in the tab's session storage and nowhere else.

import { Refusal, whoami } from './api.js';
import { tickAges } from './clock.js';
import { byId } from './dom.js';
import { Link } from './link.js';
import { Workspace } from './workspace.js';

const storageKey = 'coracle-token';
const notAccepted = 'The server does not accept this token. It is wrong, has expired or has been revoked.';
const noLongerAccepted = 'You have been signed out: your token has expired or has been revoked.';

let lifetime;

function signOut(reason) {
  lifetime?.abort();
  sessionStorage.removeItem(storageKey);
  document.title = 'Sign in · Coracle';
  byId('user').textContent = '';
  byId('workspace').hidden = true;
  byId('sign-in').hidden = false;
  byId('refusal').textContent = reason;
  byId('token').focus();
  byId('token').select();
}

function enter(token, user) {
  lifetime?.abort();
  lifetime = new AbortController();
  const { signal } = lifetime;
  sessionStorage.setItem(storageKey, token);
  byId('token').value = '';
  byId('user').textContent = user;
  byId('sign-in').hidden = true;
  byId('workspace').hidden = false;

  // A browser does not say why a socket was refused, so a plain request has to.
  const link = new Link(token, signal);
  const checkToken = () => whoami(token).catch((error) => error.code === 401 && !signal.aborted && signOut(noLongerAccepted));
  link.addEventListener('down', checkToken, { signal });
  new Workspace({ token, link, signal });
}

async function signIn(token, ifRefused) {
  if (!/^[!-~]+$/.test(token)) return signOut('That is not a token. A token is one word, in ASCII.');
  let user;
  try {
    user = await whoami(token);
  } catch (error) {
    if (error.code === 401) return signOut(ifRefused);
    byId('token').value = token;
    return signOut(`${error instanceof Refusal ? error.message : 'The server cannot be reached.'} Try again.`);
  }
  enter(token, user);
}

document.querySelector('form').addEventListener('submit', (event) => {
  event.preventDefault();
  byId('refusal').textContent = '';
  signIn(byId('token').value.trim(), notAccepted);
});
byId('sign-out').addEventListener('click', () => signOut(''));
setInterval(tickAges, 1000);
document.addEventListener('visibilitychange', tickAges);

const kept = sessionStorage.getItem(storageKey);
if (kept) signIn(kept, noLongerAccepted);
else signOut('');
