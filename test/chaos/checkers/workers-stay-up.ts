import type { History } from '../history.ts';

/** A worker ends only when told to, and then with code 0. */
export function* workersStayUp({ exits }: History) {
  for (const { asked, code, signal, log } of exits) {
    const ending = `${signal ?? `code ${code}`}. It last printed:\n${log.slice(-1500)}`;
    if (!asked) yield `a worker ended by itself, with ${ending}`;
    else if (asked === 'SIGTERM' && code !== 0) yield `a worker that got SIGTERM ended with ${ending}`;
  }
}
