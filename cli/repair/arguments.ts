import { InvalidArgumentError } from 'commander';
import { UsageError } from '../../core/errors.ts';
import { guid } from '../../identity/model/guid.ts';
import type { ActiveTopology, Config } from '../../topology/config/config.ts';
import { offsetOrTime } from '../dump-flags.ts';

export function guidArgument(text: string): string {
  const { data } = guid.safeParse(text.trim());
  if (data) return data;
  throw new InvalidArgumentError('Give a Guid, such as 0b9f5a52-7c1e-4d36-9a40-3f2e8c6d1b77.');
}

/** A time without a zone is UTC. */
export function timeArgument(text: string): Date {
  try {
    const time = offsetOrTime(text);
    if (time instanceof Date) return time;
  } catch {
    // Its message offers an offset, which is of no use here.
  }
  throw new InvalidArgumentError('Give a time such as 2026-03-01T12:00:00+03:00.');
}

/** An empty value is most often a shell variable that was not set. */
export function filledArgument(text: string): string {
  if (text.trim()) return text;
  throw new InvalidArgumentError('It is empty.');
}

export function enabledTopology({ topologies }: Config, name: string): ActiveTopology {
  const topology = topologies.find((each) => each.name === name);
  if (topology) return topology;
  const enabled = topologies.map((each) => each.name).join(', ') || 'none';
  throw new UsageError(`The topology ${name} is not enabled in this config, which has: ${enabled}`);
}
