/** The chosen code, page and letter live in the address, so they can be linked to and the back button works. */
/** @import { LetterDetail, LetterPage, Resubmitted } from '../letter-routes.ts' */
/** @typedef {Record<string, string>} Place */
import { call } from './api.js';
import { byId, counted, el, note, show, table } from './dom.js';

/** Dispatches `change` after a replay or a discard. */
export const letterChanges = new EventTarget();

let changing = false;
let latestRequest = 0;

/** @type {(text: string, place: Place) => HTMLElement} */
export const link = (text, place) =>
  Object.assign(el('a', text), { href: `#${new URLSearchParams(place).toString()}` });

/** @type {(text: string, onclick: () => Promise<void>) => HTMLElement} */
const button = (text, onclick) => Object.assign(el('button', text), { onclick, disabled: changing });

/** @type {(time: string) => string} */
const utc = (time) => time.slice(0, 19).replace('T', ' ');

export async function showLetters() {
  const request = ++latestRequest;
  const { letter: id, ...place } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  /** @type {LetterPage | { problem: string } | undefined} */
  const page = place.code ? await call(`letters?${new URLSearchParams(place).toString()}`) : undefined;
  /** @type {LetterDetail | { problem: string } | undefined} */
  const letter = id ? await call(`letters/${encodeURIComponent(id)}`) : undefined;
  if (request !== latestRequest) return;
  show('letters', ...(!page ? [] : 'problem' in page ? [el('p.bad', page.problem)] : listing(page, place)));
  show('letter', ...(!letter ? [] : 'problem' in letter ? [el('p.bad', letter.problem)] : detail(letter)));
}

/** @type {(page: LetterPage, place: Place) => HTMLElement[]} */
function listing({ letters, more }, place) {
  const { topology = '', code = '', after } = place;
  const ids = letters.map(({ id }) => id);
  const rows = letters.map(({ id, failedAt, key, version }) => [
    link(utc(failedAt), { ...place, letter: id }),
    el('code', key),
    version,
  ]);
  const none = ids.length === 0;
  return [
    el('h2', code, el('span.note', topology)),
    none ? note(after ? 'No later one is open.' : 'None is open.') : table(['Failed (UTC)', 'Key', 'Version'], rows),
    el(
      '.actions',
      !none && button('Replay all with this code', () => replay({ topology, code })),
      !none && button(`Discard the ${ids.length} listed`, () => discard(ids)),
      after && link('First page', { topology, code }),
      more && link('Next page', { topology, code, after: ids.at(-1) ?? '' }),
    ),
  ];
}

/** @type {(letter: LetterDetail) => HTMLElement[]} */
function detail({ id, code, status, reason, failures, failedAt, details, record }) {
  const open = status === 'open';
  return [
    el('h2', code, el(`span.status.${open ? 'bad' : 'good'}`, status)),
    el('p', reason),
    note(`${id}, ${counted(failures, 'failure')} since ${utc(failedAt)} UTC. Personal data is masked.`),
    el(
      '.actions',
      open && button('Replay', () => replay({ ids: [id] })),
      open && button('Discard', () => discard([id])),
    ),
    ...[details, record].flatMap((text) => (text ? el('pre', text) : [])),
  ];
}

/** @param {{ ids: string[] } | { topology: string, code: string }} selection */
function replay(selection) {
  return change('replay', selection, (/** @type {Resubmitted} */ outcomes) => {
    const parts = outcomes.map(({ outcome, code, open, count }) => {
      const why = outcome === 'not-replayed' && open ? 'this worker does not run its topology' : (code ?? outcome);
      return `${count} ${open ? 'still open' : 'closed'} (${why})`;
    });
    return parts.length > 0 ? `Replayed: ${parts.join(', ')}.` : 'None was open any more.';
  });
}

/** @param {string[]} ids */
async function discard(ids) {
  if (!confirm(`Discard ${counted(ids.length, 'dead letter')}? A discarded event is skipped for good.`)) return;
  await change('discard', { ids }, (/** @type {{ count: number }} */ { count }) => `Discarded ${count}.`);
}

/**
 * @template {object} Answer
 * @param {string} action
 * @param {object} selection
 * @param {(answer: Answer) => string} describe
 */
async function change(action, selection, describe) {
  changing = true;
  for (const each of document.querySelectorAll('.actions button')) each.toggleAttribute('disabled', true);
  show('result', 'Working…');
  /** @type {Answer | { problem: string }} */
  const answer = await call(action, selection);
  changing = false;
  show('result', 'problem' in answer ? el('span.bad', answer.problem) : describe(answer));
  byId('result').scrollIntoView({ block: 'nearest' });
  letterChanges.dispatchEvent(new Event('change'));
}
