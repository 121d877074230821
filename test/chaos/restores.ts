import { setTimeout as sleep } from 'node:timers/promises';
import { CHESSBOARD_PROJECTS, TALENT_USERS } from '../../identity/topics.ts';
import type { Deployment } from '../support/deployment.ts';
import type { Restore } from './history.ts';

const TOPICS = [TALENT_USERS, CHESSBOARD_PROJECTS];
const STANDING = `SELECT EXISTS (SELECT FROM pin_stream.recoveries) AS recovering,
  ARRAY(SELECT (SELECT sum(next_offset)::int FROM pin_stream.positions WHERE topic = name) FROM unnest($1::text[]) AS name) AS handled,
  (SELECT coalesce(max(id), 0) FROM pin_stream.outbox_bundles) AS newest`;

/** Notes each restore's window, within which alone the checkers make allowances for it. */
export class Restores {
  readonly windows: Restore[] = [];
  readonly #deployment: Deployment;
  #isOver = false;

  constructor(deployment: Deployment) {
    this.#deployment = deployment;
  }

  get isUnderWay(): boolean {
    return this.windows.some(({ to }) => to === Infinity);
  }

  async restore(backedUpAt: number, replace: () => Promise<void>): Promise<void> {
    const window = { backedUpAt, from: Date.now(), to: Infinity };
    this.windows.push(window);
    await replace();
    void this.#recovered().then(() => (window.to = Math.min(window.to, Date.now())));
  }

  /** Call it once the workers have settled. */
  close(): void {
    this.#isOver = true;
    for (const window of this.windows) window.to = Math.min(window.to, Date.now());
  }

  /** Identity has handled records that came after the restore, no recovery is left, and what they published is sent. */
  async #recovered(): Promise<void> {
    const { db, kafka, topic } = this.#deployment;
    const topics = TOPICS.map(topic);
    const sizeOf = async (name: string) => Object.values(await kafka.endOffsets(name)).reduce((a, b) => a + b, 0);
    let [sizes, last] = [undefined as number[] | undefined, undefined as string | undefined];
    const look = async () => {
      sizes ??= await Promise.all(topics.map(sizeOf));
      if (last !== undefined) return (await db.count(`pin_stream.outbox_bundles WHERE id <= ${last}`)) === 0;
      const [{ recovering, handled, newest }] = await db.rows(STANDING, [topics]);
      if (!recovering && sizes.every((size, index) => handled[index] > size)) last = newest;
      return false;
    };
    while (!this.#isOver && !(await look().catch(() => false))) await sleep(250);
  }
}
