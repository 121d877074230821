import type { Sent } from '../history.ts';

export interface Event {
  id: string;
  /** `Upserted`, `Blocked`, `Unblocked` or `Deleted`. */
  verb: string;
  time: string;
  payload: any;
}

/** What a rule makes of an event: nothing if it is handled. */
export type Verdict = { waits: string } | { fails: string } | undefined;

type Rows = Map<string, Record<string, any>>;

/** The model's rows by key, and what it has published. */
export class Ledger {
  readonly published: Sent[] = [];
  /** By user, the highest Version of a block whose snapshot was dead-lettered. */
  readonly rejectedBlocks = new Map<string, number>();
  readonly tables = {
    companies: new Map() as Rows,
    users: new Map() as Rows,
    role_assignments: new Map() as Rows,
    talent_sync_state: new Map() as Rows,
    project_versions: new Map() as Rows,
  };

  publish(topic: string, type: string, key: string, cause: Event, payload: object): void {
    const headers = { EventType: `pin.identity.${type}`, CorrelationId: cause.id, CreatedAt: cause.time };
    this.published.push({ topic, key, headers, value: JSON.stringify(payload) });
  }

  /** Records that a Talent event was applied to this company or user. */
  stamp(row: Record<string, any>, { id, time, payload: { Id, Version } }: Event): undefined {
    Object.assign(row, { replica_version: Version, last_synced_at: time });
    const last = { last_applied_version: Version, last_event_id: id, last_event_at: time, last_error: null };
    this.tables.talent_sync_state.set(Id, { local_id: Id, status: 'Synced', ...last });
  }
}

/** The status that a Talent event asks for: `Active`, `Blocked` or `Deleted`. */
export function wantedBy({ verb, payload }: Event): string {
  return verb === 'Upserted' ? payload.Status : verb === 'Unblocked' ? 'Active' : verb;
}
