/** @import { BacklogFigures } from '../figure-routes.ts' */
import { age, counted, el, note, number, show, table } from './dom.js';
import { link } from './letters.js';

/** @param {BacklogFigures} backlog */
export function showBacklog({ waiting, dependencies, letters, outbox }) {
  const total = (/** @type {{ count: number }[]} */ piles) => piles.reduce((sum, { count }) => sum + count, 0);
  const unlisted = total(waiting) - total(dependencies);
  show(
    'waiting',
    piles('Nothing is waiting.', ['For', 'Events'], dependencies, ({ topology, code, dependency }) =>
      el('div', el('code', dependency), el('small', `${topology}, ${code}`)),
    ),
    unlisted > 0 && note(`And ${counted(unlisted, 'event')} waiting for something else.`),
  );
  show(
    'outbox',
    piles('Everything is sent.', ['Topic', 'Unsent'], outbox, ({ topic }) => el('code', topic)),
  );
  show(
    'codes',
    piles('No dead letter is open.', ['Code', 'Open'], letters, ({ topology, code }) =>
      el('div', link(code, { topology, code }), el('small', topology)),
    ),
  );
}

/**
 * @template {{ count: number, oldestAge: number }} Pile
 * @param {string} ifEmpty
 * @param {string[]} headings
 * @param {Pile[]} list
 * @param {(pile: Pile) => HTMLElement} name
 */
function piles(ifEmpty, headings, list, name) {
  if (list.length === 0) return note(ifEmpty);
  const rows = list.map((pile) => [name(pile), number(pile.count), age(pile.oldestAge)]);
  return el('.piles', table([...headings, 'Oldest'], rows));
}
