import { z } from 'zod';
import { hasDecimal, parseNumbersAsText, withDigits } from './decimal.ts';
import { parseExactly, textOf } from './json.ts';
import type { Metadata, MetadataReader } from './metadata.ts';
import { respellerFor, type Respell } from './property-case.ts';

/** One schema for all of a topic's records, or one for each event type. */
export type Schemas = z.ZodType | Readonly<Record<string, z.ZodType>>;

/** What the config says about reading one topic. */
export interface ReadSettings {
  readonly metadata: MetadataReader;
  readonly maxEventBytes: number;
  readonly ignoreEventTypes: ReadonlySet<string>;
}

/** An event's parts, or the decision that a record gives none. */
export type Reading =
  | { readonly type: string; readonly messageId: string; readonly payload: unknown }
  | { readonly decision: { readonly outcome: string } | { readonly reject: string; readonly reason: string } };

interface Contract {
  readonly schema: z.ZodType;
  readonly respell: Respell | undefined;
  /** Found at first use, when lazy schemas can be opened. */
  hasDecimal?: boolean;
}

const NOT_JSON = Symbol('not JSON');
const PASSED_OVER: Reading = { decision: { outcome: 'skipped-ignored' } };
const UNKNOWN_TYPE: Reading = {
  decision: { reject: 'UNKNOWN_EVENT_TYPE', reason: 'The pipeline does not know this EventType.' },
};
const malformed = (reason: string): Reading => ({ decision: { reject: 'MALFORMED_EVENT', reason } });

/** Reads a record's value against the schema of its event type. */
export class RecordReader {
  readonly eventTypes: readonly string[];
  readonly #only: Contract | undefined;
  readonly #byType = new Map<string, Contract>();
  readonly #unknownType: Reading;

  constructor(schemas: Schemas, skipUnknownTypes: boolean) {
    const contract = (schema: z.ZodType) => ({ schema: z.compile(schema), respell: respellerFor(schema) });
    if (isSchema(schemas)) this.#only = contract(schemas);
    else for (const [type, schema] of Object.entries(schemas)) this.#byType.set(type, contract(schema));
    this.eventTypes = [...this.#byType.keys()];
    this.#unknownType = skipUnknownTypes ? PASSED_OVER : UNKNOWN_TYPE;
  }

  /** Also completes `metadata` with the fields that the body holds. */
  read(value: Buffer | null, metadata: Metadata, wire: ReadSettings): Reading {
    if (value === null) return { decision: { outcome: 'skipped-tombstone' } };
    if (value.length > wire.maxEventBytes) {
      const reason = `The value has ${value.length} bytes, and the limit is ${wire.maxEventBytes}.`;
      return { decision: { reject: 'EVENT_TOO_LARGE', reason } };
    }
    const body = parse(value, JSON.parse);
    if (!wire.metadata.addFromBody(metadata, body)) wire.metadata.addFromBody(metadata, parse(value, parseExactly));

    const { eventType = '', messageId } = metadata;
    const type = this.#byType.has(eventType) ? eventType : withoutNamespace(eventType);
    const contract = this.#only ?? this.#byType.get(type);
    if (wire.ignoreEventTypes.has(type) || wire.ignoreEventTypes.has(eventType)) return PASSED_OVER;
    if (!contract && eventType !== '') return this.#unknownType;
    if (body === NOT_JSON) return malformed('The value is not JSON in UTF-8.');
    if (!contract) return malformed('The record has no EventType.');
    if (messageId === undefined) return malformed('The record has no MessageId.');

    const payloadIn = (parsedBody: unknown, parser: Parser) => {
      const wrapped = wire.metadata.payloadOf(parsedBody);
      const payload = typeof wrapped === 'string' && wrapped !== parsedBody ? parse(wrapped, parser) : wrapped;
      contract.respell?.(payload);
      return payload;
    };
    contract.hasDecimal ??= hasDecimal(contract.schema);
    const spelled = contract.hasDecimal ? payloadIn(parse(value, parseNumbersAsText), parseNumbersAsText) : undefined;
    const check = (parsedBody: unknown, parser: Parser) => {
      const payload = payloadIn(parsedBody, parser);
      return contract.schema.safeParse(contract.hasDecimal ? withDigits(contract.schema, payload, spelled) : payload);
    };
    const plain = check(body, JSON.parse);
    // A schema that wants an exact integer refuses a rounded one. Only then is the slow parser worth its time.
    const { success, data } = plain.success ? plain : check(parse(value, parseExactly), parseExactly);
    return success ? { type, messageId, payload: data } : malformed(describeIssues(plain.error?.issues ?? []));
  }
}

type Parser = (text: string) => unknown;

function parse(content: Buffer | string, parser: Parser): unknown {
  try {
    return parser(typeof content === 'string' ? content : textOf(content));
  } catch {
    return NOT_JSON;
  }
}

function isSchema(schemas: Schemas): schemas is z.ZodType {
  return '_zod' in schemas;
}

/** `Shop.Contracts.OrderPlaced, Shop.Contracts` is `OrderPlaced`. */
function withoutNamespace(eventType: string): string {
  const [name = ''] = eventType.split(',', 1);
  return name.slice(name.lastIndexOf('.') + 1).trim();
}

/** Names the places and the kinds of fault. zod's own messages may quote the input. */
function describeIssues(issues: readonly z.core.$ZodIssue[]): string {
  const faults = issues.slice(0, 3).map((issue) => {
    const expected = 'expected' in issue ? `, expected ${issue.expected}` : '';
    return `${issue.path.map(String).join('.') || 'the payload'} is missing or invalid${expected}`;
  });
  return `The payload breaks its contract: ${faults.join('; ')}.`;
}
