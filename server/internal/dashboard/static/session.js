// Keeps the token, in the tab's session storage and nowhere else.
//
// To remove it from there is not enough to sign out. A duplicated tab has a copy, and Chromium gives a page that returns from
// the back/forward cache the session storage as that page left it. Local storage is the same for all pages. So each sign-out
// puts a new random mark there, and a token counts only under the mark that it was entered under.

const tokenKey = 'coracle-token';
const markKey = 'coracle-sign-out';

const isCurrent = () => sessionStorage.getItem(markKey) === localStorage.getItem(markKey);

/** The token that was entered in this tab since the last sign-out, or null. */
export const keptToken = () => (isCurrent() ? sessionStorage.getItem(tokenKey) : null);

export function keepToken(token) {
  forgetToken();
  const mark = localStorage.getItem(markKey);
  if (mark) sessionStorage.setItem(markKey, mark);
  sessionStorage.setItem(tokenKey, token);
}

export function forgetToken() {
  sessionStorage.removeItem(tokenKey);
  sessionStorage.removeItem(markKey);
}

/** Voids the token of every page that this browser has of the server. */
export const endAllSessions = () => localStorage.setItem(markKey, crypto.getRandomValues(new Uint32Array(4)).join('-'));

/** Calls back when another page has signed out. */
export const onSessionsEnded = (callback) => addEventListener('storage', ({ key }) => key === markKey && !isCurrent() && callback());
