import { parseNumbersAsText } from './json/decimal.ts';
import { readJson, type Parser } from './json/json.ts';
import { Unreadable } from './unreadable.ts';

/** The types of a value as Kafka Connect writes them beside it. */
export interface ConnectSchema {
  readonly type: string;
  /** Of a struct or a logical type. */
  readonly name?: string | undefined;
  readonly parameters?: Readonly<Record<string, unknown>> | undefined;
  readonly optional?: boolean | undefined;
  /** As a value of the type is written. */
  readonly default?: unknown;
  readonly fields?: readonly (ConnectSchema & { readonly field: string })[] | undefined;
  readonly items?: ConnectSchema | undefined;
  readonly values?: ConnectSchema | undefined;
}

/** A record's key or value as JSON would give it, so that all formats go one way from here. */
export interface Body {
  readonly value: unknown;
  /** The same value, with its numbers as this parser reads them. */
  again(parser: Parser): unknown;
  /** Of its record or message. */
  readonly name?: string | undefined;
  /** Absent where the writer does not say what its fields mean. */
  readonly schema?: ConnectSchema | undefined;
  /** What tells it from another key, if its value alone does not. */
  readonly keyFields?: () => Record<string, unknown>;
}

export function jsonBody(source: Buffer | string, parser: Parser): Body | Unreadable {
  const value = readJson(source, parser);
  return value instanceof Unreadable ? value : { value, again: (other) => readJson(source, other) };
}

/** For a value whose numbers are exact already. */
export function exactBody(value: unknown, name?: string, schema?: ConnectSchema): Body {
  const again = (parser: Parser) => (parser === parseNumbersAsText ? parser(toJson(value)) : value);
  return { value, name, schema, again };
}

/** A bigint keeps its digits, and a float never passes for a long. */
export function toJson(value: unknown): string {
  return JSON.stringify(value ?? null, (_name, part: unknown) => {
    if (typeof part === 'bigint') return JSON.rawJSON(String(part));
    const isLarge = typeof part === 'number' && Number.isFinite(part) && Math.abs(part) > Number.MAX_SAFE_INTEGER;
    return isLarge ? JSON.rawJSON(part.toExponential()) : part;
  });
}
