import type { StreamRecord } from '../../index.ts';
import { hash, Random, uuidAt } from './random.ts';
import { START_TIME, World, type SampleEvent } from './world.ts';

/** Shares run from 0, their default, to 1. */
export interface GenerateOptions {
  /** How many records in all, with companies, duplicates and bad ones. At most 10^9. */
  readonly events: number;
  readonly partitionOf: (key: Buffer, partitions: number) => number;
  /** Created first. By default 200, or a tenth of the events if that is fewer. */
  readonly companies?: number | undefined;
  readonly partitions?: number | undefined;
  /** A 32-bit number. The same options give the same bytes. */
  readonly seed?: number | undefined;
  /** The weights of the Talent events after the companies. A few updates and status events are a company's. */
  readonly mix?: Mix | undefined;
  /** The share of events that are delivered again a little later. */
  readonly duplicates?: number | undefined;
  /** The share of events that arrive late, behind newer ones. */
  readonly disorder?: number | undefined;
  /** The share of events that end as dead letters. They concern no other event's user. */
  readonly bad?: number | undefined;
  /** The share of chessboard project events. */
  readonly projects?: number | undefined;
}

export interface Mix {
  readonly creations: number;
  readonly updates: number;
  readonly statuses: number;
}

const DEFAULT_MIX: Mix = { creations: 40, updates: 55, statuses: 5 };

type Unplaced = Omit<StreamRecord, 'partition' | 'offset'> & { readonly key: Buffer };

const MILLISECONDS_APART = 20;
/** The most events that a late or repeated record falls behind. */
const LONGEST_DELAY = 500;

/**
 * A realistic history of the incoming topics, in constant memory. With every share at 0 each event applies: none is
 * stale or refused, and no two users or companies ever want the same phone or slug.
 */
export function* generateEvents(options: GenerateOptions): Generator<StreamRecord, void> {
  const { partitionOf, partitions = 6 } = options;
  const nextOffsets = new Map<string, number[]>();
  for (const { topic, timestamp, key, value, headers } of asDelivered(options)) {
    let offsets = nextOffsets.get(topic);
    if (!offsets) nextOffsets.set(topic, (offsets = Array.from({ length: partitions }, () => 0)));
    const partition = partitionOf(key, partitions);
    yield { topic, partition, offset: offsets[partition]!++, timestamp, key, value, headers };
  }
}

function* asDelivered(options: GenerateOptions): Generator<Unplaced, void> {
  const { events, seed = 1, duplicates = 0, disorder = 0 } = options;
  const random = new Random(hash(seed, 101));
  const history = asWritten(options);
  const delayed = new Map<number, Unplaced[]>();
  for (let step = 0, made = 0; made < events || delayed.size > 0; step++) {
    const delay = (record: Unplaced) => {
      const due = step + 1 + random.below(LONGEST_DELAY);
      delayed.set(due, [...(delayed.get(due) ?? []), record]);
    };
    if (made < events) {
      const record = history.next().value;
      made++;
      if (random.chance(disorder)) delay(record);
      else yield record;
      if (made < events && random.chance(duplicates)) {
        made++;
        delay(record);
      }
    }
    yield* delayed.get(step) ?? [];
    delayed.delete(step);
  }
}

function* asWritten(options: GenerateOptions): Generator<Unplaced, never> {
  const { events, seed = 1, mix = DEFAULT_MIX, bad = 0, projects = 0 } = options;
  const { companies = Math.min(200, Math.ceil(events / 10)) } = options;
  const random = new Random(hash(seed, 102));
  const world = new World(seed, companies);
  const idSeed = hash(seed, 103);
  for (let index = 0; ; index++) {
    const timestamp = START_TIME + index * MILLISECONDS_APART;
    const write = (event: SampleEvent) => toRecord(event, uuidAt(timestamp, idSeed, index), timestamp);
    if (index < companies) yield write(world.createCompany());
    else if (random.chance(bad)) yield random.pick(FAULTS)(world.passerBy(), write);
    else if (random.chance(projects)) yield write(world.upsertProject());
    else yield write(talentEvent(world, random, mix));
  }
}

function talentEvent(world: World, random: Random, { creations, updates, statuses }: Mix): SampleEvent {
  const draw = random.fraction() * (creations + updates + statuses);
  if (draw < creations) return world.createUser();
  if (draw < creations + updates) return random.chance(0.005) ? world.updateCompany() : world.updateUser();
  return random.chance(0.05) ? world.changeCompanyStatus() : world.changeUserStatus();
}

function toRecord({ topic, type, payload }: SampleEvent, messageId: string, timestamp: number): Unplaced {
  return {
    topic,
    timestamp,
    key: Buffer.from(payload.Id),
    value: Buffer.from(JSON.stringify(payload)),
    headers: [
      ['MessageId', Buffer.from(messageId)],
      ['EventType', Buffer.from(type)],
      ['CreatedAt', Buffer.from(`${new Date(timestamp).toISOString().slice(0, -1)}0000Z`)],
      ['ContractVersion', Buffer.from('1')],
    ],
  };
}

type Fault = (event: SampleEvent, write: (event: SampleEvent) => Unplaced) => Unplaced;

const withFields =
  (fields: object): Fault =>
  (event, write) =>
    write({ ...event, payload: { ...event.payload, ...fields } });

const FAULTS: readonly Fault[] = [
  withFields({ PhoneNumber: '7916123456' }),
  withFields({ Status: 'Frozen' }),
  withFields({ TenantId: null }),
  withFields({ Version: 'latest' }),
  (event, write) => write({ ...event, type: 'UserMergedEvent' }),
  (event, write) => ({ ...write(event), value: Buffer.from(JSON.stringify(event.payload).slice(0, -20)) }),
  (event, write) => ({ ...write(event), headers: [['EventType', Buffer.from(event.type)]] }),
];
