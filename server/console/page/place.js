/** What the operator has opened lives in the address, so it can be linked to and the back button works. */
/** @typedef {Record<string, string | undefined>} Place */
import { el } from './dom.js';

/** @type {() => Place} */
export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** @type {(fields: Place) => string} */
export const query = (fields) =>
  new URLSearchParams(
    Object.entries(fields).flatMap(([name, value]) => (value === undefined ? [] : [[name, value]])),
  ).toString();

/** @type {(text: string, to: Place) => HTMLElement} */
export const link = (text, to) => Object.assign(el('a', text), { href: `#${query(to)}` });

/** @type {(first: Place, next: string | false | undefined) => HTMLElement} */
export const pager = (first, next) =>
  el('.buttons', place().after && link('First page', first), next && link('Next page', { ...first, after: next }));
