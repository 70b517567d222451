// Ages, by the server's clock: it made the timestamps, and a board's may be far from the browser's.

import { element, setText } from './dom.js';

const units = { y: 365 * 86400, d: 86400, h: 3600, m: 60, s: 1 };
let serverLead = 0;

const now = () => Date.now() + serverLead;

/** Takes the Date header of a reply, which is too coarse and too late to tell of a small difference. */
export function noteServerDate(header) {
  const lead = Date.parse(header) - Date.now();
  serverLead = Math.abs(lead) > 10_000 ? lead : 0;
}

function ageText(moment) {
  const seconds = Math.max(0, (now() - moment) / 1000);
  const [unit, size] = Object.entries(units).find(([, each]) => seconds >= 2 * each) ?? ['s', 1];
  return Math.floor(seconds / size) + unit;
}

/** An element that shows the time since a timestamp, or a dash for none. */
export function age(timestamp) {
  const moment = new Date(timestamp ?? NaN);
  if (Number.isNaN(moment.getTime())) return '–';
  return element('time', { datetime: moment.toISOString(), title: moment.toString() }, ageText(moment));
}

/** The moment that an age such as "3m20s" goes back to, if the text is one. */
export function momentBefore(text) {
  if (!/^(\d+[ydhms])+$/.test(text)) return undefined;
  return [...text.matchAll(/(\d+)(.)/g)].reduce((moment, [, count, unit]) => moment - count * units[unit] * 1000, now());
}

export function tickAges() {
  if (document.hidden) return;
  for (const time of document.querySelectorAll('time')) setText(time, ageText(Date.parse(time.dateTime)));
}
