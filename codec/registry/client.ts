/** The two calls of Confluent's REST API that a reader needs. */
import { unescape } from 'node:querystring';
import { UsageError } from '../../core/errors.ts';
import { OutageError } from '../../core/failure.ts';
import { rereading, reveal, type Secret } from '../../core/secret.ts';
import { Unreadable } from '../unreadable.ts';

/** Short, since a waiting event is decoded inside its transaction. */
const TIMEOUT_MS = 5000;
/** The registry's own codes for an unknown subject, version and id. Any other 404 comes from a wrong URL. */
const NOT_REGISTERED = [40401, 40402, 40403];

interface Registered {
  readonly schema: string;
  readonly schemaType?: string;
  readonly references?: readonly { name: string; subject: string; version: number }[] | null;
}

export interface WriterSchema {
  readonly type: string;
  readonly text: string;
  /** All that it refers to, directly or not, each after those that it needs. */
  readonly references: readonly { readonly name: string; readonly text: string }[];
}

export class RegistryClient {
  readonly #readUrl: () => ReturnType<typeof parseUrl>;

  constructor(url: Secret) {
    this.#readUrl = rereading(() => parseUrl(reveal(url)));
  }

  /** Rejects with an `Unreadable` if the registry lacks the schema or a reference, and else with an `OutageError`. */
  async schema(id: number): Promise<WriterSchema> {
    const references: WriterSchema['references'][number][] = [];
    const seen = new Set<string>();
    const follow = async (from: Registered) => {
      for (const { name, subject, version } of from.references ?? []) {
        if (seen.has(name)) continue;
        seen.add(name);
        const path = `subjects/${encodeURIComponent(subject)}/versions/${version}`;
        const referred = await this.#get(path, `version ${version} of ${subject}, to which the schema ${id} refers`);
        await follow(referred);
        references.push({ name, text: referred.schema });
      }
    };
    const own = await this.#get(`schemas/ids/${id}`, `the schema id ${id}`);
    await follow(own);
    return { type: own.schemaType ?? 'AVRO', text: own.schema, references };
  }

  async #fetch(path: string): Promise<Response> {
    const { base, headers } = this.#readUrl();
    return fetch(`${base}/${path}`, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
  }

  async #get(path: string, what: string): Promise<Registered> {
    const response = await this.#fetch(path).catch((cause: unknown) => {
      throw new OutageError('The schema registry does not answer', { cause });
    });
    const { ok, status } = response;
    const body = (await response.json().catch(() => null)) as (Registered & { error_code?: number }) | null;
    if (ok && typeof body?.schema === 'string') return body;
    if (status === 404 && NOT_REGISTERED.includes(body?.error_code ?? 0))
      throw new Unreadable(`The schema registry does not know ${what}.`, 'UNKNOWN_SCHEMA');
    if (status === 401 || status === 403)
      throw new OutageError(`The schema registry refused the login (HTTP ${status})`);
    const hint = status < 429 ? '; check that its URL leads to a registry' : '';
    throw new OutageError(`The schema registry answered HTTP ${status} and no schema${hint}`);
  }
}

function parseUrl(address: string) {
  const url = URL.parse(address);
  if (!url || !/^https?:$/.test(url.protocol) || /[@,]/.test(url.pathname) || url.search || url.hash) {
    throw new UsageError(
      "The schema registry's URL (SCHEMA_REGISTRY_URL) must be one address such as https://user:password@host:8081, with the password percent-encoded.",
    );
  }
  const headers: Record<string, string> = { accept: 'application/vnd.schemaregistry.v1+json, application/json' };
  if (url.username || url.password)
    headers.authorization = `Basic ${Buffer.from(unescape(`${url.username}:${url.password}`)).toString('base64')}`;
  return { base: url.origin + url.pathname.replace(/\/+$/, ''), headers };
}
