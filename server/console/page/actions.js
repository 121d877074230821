/** Buttons that change something, and their results. */
/** @import { Child } from './dom.js' */
import { call } from './api.js';
import { age, byId, el } from './dom.js';

/** Dispatches `start` and `end` around a change. */
export const changes = new EventTarget();

/** @type {Map<string, { text: string, failed?: boolean, at?: number }>} By the name of a row of buttons. */
const results = new Map();

/** @type {(text: string, onclick: () => unknown) => HTMLElement} */
export const button = (text, onclick) => Object.assign(el('button', text), { onclick });

/** @type {(row: string, ...buttons: Child[]) => HTMLElement} */
export function actions(row, ...buttons) {
  const { text, failed, at } = results.get(row) ?? {};
  const output = el('output', text && el(failed ? 'span.bad' : 'span', text));
  Object.assign(output, { id: `${row}-result`, tabIndex: -1 });
  return el(
    '.actions',
    el('.buttons', ...buttons),
    output,
    at !== undefined && el('small', `${age((Date.now() - at) / 1000)} ago`),
  );
}

/**
 * Posts a change, unless one from the same row is under way.
 * @template Answer
 * @param {string} row
 * @param {string} path
 * @param {object} body
 * @param {(answer: Answer) => string} describe
 */
export async function change(row, path, body, describe) {
  if (results.has(row) && !results.get(row)?.at) return;
  results.set(row, { text: 'Working…' });
  changes.dispatchEvent(new Event('start'));
  /** @type {{ answer: Answer } | { problem: string }} */
  const result = await call(path, body);
  const failed = 'problem' in result;
  results.set(row, { text: failed ? result.problem : describe(result.answer), failed, at: Date.now() });
  changes.dispatchEvent(new Event('end'));
}

/** Runs `draw`. If that takes away the button that had the focus, its result gets it. @param {() => void} draw */
export function keepingFocus(draw) {
  const result = document.activeElement?.closest('.actions')?.querySelector('output')?.id;
  draw();
  if (result && document.activeElement === document.body) byId(result)?.focus({ preventScroll: true });
}

/** @param {'all' | 'failures'} which */
export function forgetResults(which) {
  for (const [row, { at, failed }] of results) if (at && (failed || which === 'all')) results.delete(row);
}
