// Signing in and out.

import { Refusal, whoami } from './api.js';
import { tickAges } from './clock.js';
import { byId } from './dom.js';
import { Link } from './link.js';
import { endAllSessions, forgetToken, keepToken, keptToken, onSessionsEnded } from './session.js';
import { Workspace } from './workspace.js';

const notAccepted = 'The server does not accept this token. It is wrong, has expired or has been revoked.';
const noLongerAccepted = 'You have been signed out: your token has expired or has been revoked.';

let lifetime;

/** Ends the session or the attempt to sign in that is under way, and returns the signal for the next. */
function renewLifetime() {
  lifetime?.abort();
  lifetime = new AbortController();
  return lifetime.signal;
}

function closeWorkspace() {
  lifetime?.abort();
  byId('user').textContent = '';
  byId('workspace').hidden = true;
}

function signOut(reason) {
  closeWorkspace();
  forgetToken();
  document.title = 'Sign in · Coracle';
  byId('sign-in').hidden = false;
  byId('refusal').textContent = reason;
  byId('token').focus();
  byId('token').select();
}

function enter(token, user, signal) {
  keepToken(token);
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
  const signal = renewLifetime();
  let user;
  try {
    user = await whoami(token);
  } catch (error) {
    if (signal.aborted) return;
    if (error.code === 401) return signOut(ifRefused);
    byId('token').value = token;
    return signOut(`${error instanceof Refusal ? error.message : 'The server cannot be reached.'} Try again.`);
  }
  if (!signal.aborted) enter(token, user, signal);
}

function resume() {
  const kept = keptToken();
  if (kept) signIn(kept, noLongerAccepted);
  else signOut('');
}

document.querySelector('form').addEventListener('submit', (event) => {
  event.preventDefault();
  byId('refusal').textContent = '';
  signIn(byId('token').value.trim(), notAccepted);
});
byId('sign-out').addEventListener('click', () => {
  signOut('');
  endAllSessions();
});
onSessionsEnded(() => signOut(''));
setInterval(tickAges, 1000);
document.addEventListener('visibilitychange', tickAges);

// A browser may keep a page that the user leaves, and show it again on Back. By then they may have signed out on another
// page. So the page that is kept holds no token and no data, and starts again from the storage.
addEventListener('pagehide', () => {
  closeWorkspace();
  byId('token').value = '';
});
addEventListener('pageshow', ({ persisted }) => persisted && resume());
resume();
