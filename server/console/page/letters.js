/** @import { LetterDetail, LetterPage, LetterRow, Resubmitted } from '../letter-routes.ts' */
import { actions, button, change } from './actions.js';
import { Reading } from './api.js';
import { byId, counted, el, note, showReading, table } from './dom.js';
import { link, pager, place, query } from './place.js';

/** @type {Reading<LetterPage>} */
const page = new Reading();
/** @type {Reading<LetterDetail>} */
const letter = new Reading();

/** @type {(time: string) => string} */
const utc = (time) => time.slice(0, 19).replace('T', ' ');

export function readLetters() {
  const { topology, code, after, letter: id } = place();
  return Promise.all([
    page.read(code ? `letters?${query({ topology, code, after })}` : ''),
    letter.read(id ? `letters/${encodeURIComponent(id)}` : ''),
  ]);
}

export function showLetters() {
  byId('letters-card').hidden = !page.path;
  byId('letter-card').hidden = !letter.path;
  showReading('letters', page, listing);
  showReading('letter', letter, detail);
}

/** @param {LetterPage} page */
function listing({ letters, more }) {
  const { topology = '', code = '', after, letter: openId } = place();
  const rows = letters.map(({ id, failedAt, key, type, version, reason }) => [
    Object.assign(link(utc(failedAt), { topology, code, after, letter: id }), {
      ariaCurrent: id === openId ? 'true' : null,
    }),
    el('div', el('code', key), el('small', [type, version && `version ${version}`].filter(Boolean).join(', '))),
    reason,
  ]);
  const none = letters.length === 0;
  return [
    el('h3', code, el('span.note', topology)),
    none ? note(after ? 'No later one is open.' : 'None is open.') : table(['Failed (UTC)', 'Event', 'Reason'], rows),
    pager({ topology, code }, more && letters.at(-1)?.id),
    actions(
      'letters',
      !none && button('Replay all with this code', () => replay('letters', { topology, code })),
      !none && button(`Discard the ${letters.length} listed`, () => discard('letters', letters)),
    ),
  ];
}

/** @param {LetterDetail} letter */
function detail(letter) {
  const { id, code, status, reason, failures, failedAt, details, record } = letter;
  const open = status === 'open';
  return [
    el('h3', code, el(`span.status.${open ? 'bad' : 'good'}`, status)),
    el('p', reason),
    note(`${id}, ${counted(failures, 'failure')} since ${utc(failedAt)} UTC. Personal data is masked.`),
    actions(
      'letter',
      open && button('Replay', () => replay('letter', { ids: [id] })),
      open && button('Discard', () => discard('letter', [letter])),
    ),
    ...[details, record].flatMap((text) => (text ? el('pre', text) : [])),
  ];
}

/** @type {(row: string, selection: { ids: string[] } | { topology: string, code: string }) => Promise<void>} */
function replay(row, selection) {
  return change(row, 'replay', selection, (/** @type {Resubmitted} */ outcomes) => {
    const parts = outcomes.map(({ outcome, code, open, count }) => {
      const why = outcome === 'not-replayed' && open ? 'this worker does not run its topology' : (code ?? outcome);
      return `${count} ${open ? 'still open' : 'closed'} (${why})`;
    });
    return parts.length > 0 ? `Replayed: ${parts.join(', ')}.` : 'None was open any more.';
  });
}

/** @type {(row: string, letters: LetterRow[]) => Promise<void>} */
async function discard(row, letters) {
  const alike = Map.groupBy(letters, ({ type, code }) => `${type ?? 'without a type'}, ${code}`);
  const lines = [...alike].map(([kind, { length }]) => `${length} × ${kind}`);
  const question = `Discard ${counted(letters.length, 'dead letter')}? A discarded event is skipped for good.`;
  if (!confirm([question, '', ...lines].join('\n'))) return;
  const ids = letters.map(({ id }) => id);
  await change(row, 'discard', { ids }, (/** @type {{ count: number }} */ { count }) => `Discarded ${count}.`);
}
