/** @import { GroupStatus } from '../../../topology/status.ts' */
/** @import { BacklogFigures, Reading, WorkerFigures } from '../figure-routes.ts' */
import { call, session } from './api.js';
import { showBacklog } from './backlog.js';
import { age, byId, el, note, show } from './dom.js';
import { letterChanges, showLetters } from './letters.js';
import { topologyCards } from './topology.js';

const OWN_FIGURES_MS = 2000;
const SHARED_FIGURES_MS = 5000;
/** Rates are averages over this many readings. */
const RATE_READINGS = 5;

/** @type {WorkerFigures[]} */
let readings = [];
/** @type {GroupStatus[]} */
let groups = [];
const problems = { worker: '', kafka: '', postgres: '' };

function draw() {
  const texts = problems.worker ? [problems.worker] : [problems.postgres, problems.kafka];
  show('problems', ...texts.map((text) => text && el('p.problem', text)));
  byId('console').classList.toggle('outdated', problems.worker !== '');
  const [before, now] = [readings[0], readings.at(-1)];
  if (!before || !now) return;
  show('worker', `${now.name}: ${now.phase}, up ${age(now.uptime)}${now.relaying ? ', sends the outbox' : ''}`);
  show('topologies', ...topologyCards(now, before, groups));
}

async function readWorker() {
  /** @type {Reading<WorkerFigures>} */
  const reading = await call('worker');
  if (!session.token()) return;
  problems.worker = 'problem' in reading ? `${reading.problem} These figures are out of date.` : '';
  if ('figures' in reading) {
    const sameProcess = readings.filter(({ startedAt }) => startedAt === reading.figures.startedAt);
    readings = [...sameProcess, reading.figures].slice(-RATE_READINGS);
  }
  byId('sign-in').hidden = true;
  byId('console').hidden = false;
  draw();
}

async function readGroups() {
  /** @type {Reading<GroupStatus[]>} */
  const reading = await call('groups');
  groups = 'figures' in reading ? reading.figures : [];
  const problem = 'problem' in reading ? reading.problem : groups.find((group) => group.problem)?.problem;
  problems.kafka = problem ? `Kafka cannot tell the whole group's lag: ${problem}` : '';
  draw();
}

async function readBacklog() {
  /** @type {Reading<BacklogFigures>} */
  const reading = await call('backlog');
  problems.postgres = 'problem' in reading ? `Postgres cannot be read: ${reading.problem}` : '';
  draw();
  if ('figures' in reading) {
    showBacklog(reading.figures);
    return showLetters();
  }
  for (const id of ['waiting', 'outbox', 'codes']) show(id, note('Unknown for now.'));
  for (const id of ['letters', 'letter']) show(id);
}

/**
 * Reads at intervals, one reading at a time, and only while someone is looking. Returns the function that reads now.
 * @param {() => Promise<void>} read
 * @param {number} interval
 */
function poll(read, interval) {
  let reading = false;
  const readNow = () => {
    if (reading || document.hidden || !session.token()) return;
    reading = true;
    void read().finally(() => (reading = false));
  };
  setInterval(readNow, interval);
  return readNow;
}

const polls = [
  poll(readWorker, OWN_FIGURES_MS),
  poll(readGroups, SHARED_FIGURES_MS),
  poll(readBacklog, SHARED_FIGURES_MS),
];

function refresh() {
  readings = [];
  for (const readNow of polls) readNow();
}

function askForToken(refusal = '') {
  session.close();
  byId('console').hidden = true;
  byId('sign-in').hidden = false;
  show('refusal', refusal);
  byId('token').focus();
}

const refuse = () => askForToken('That is not the admin token.');

byId('sign-in').onsubmit = (event) => {
  event.preventDefault();
  const input = /** @type {HTMLInputElement} */ (byId('token'));
  const token = input.value.trim();
  input.value = '';
  // No token has other characters, and `fetch` would throw on some.
  if (!/^[!-~]+$/.test(token)) return refuse();
  show('refusal');
  session.open(token);
  refresh();
};
byId('sign-out').onclick = () => {
  session.close();
  location.reload();
};
session.addEventListener('refused', refuse);
letterChanges.addEventListener('change', () => void readBacklog());
document.addEventListener('visibilitychange', refresh);
addEventListener('hashchange', () => {
  if (!session.token()) return;
  show('result');
  const chosen = byId(location.hash.includes('letter=') ? 'letter' : 'letters');
  void showLetters().then(() => chosen.scrollIntoView({ block: 'nearest' }));
});

if (session.token()) refresh();
else askForToken();
