import { z } from 'zod';
import { hasDecimal, parseNumbersAsText, withDigits } from './decimal.ts';
import { parseExactly, type Parser } from './json.ts';
import { respellerFor, type Respell } from './property-case.ts';
import { Unreadable } from './unreadable.ts';

/** The zod schema of one event type. */
export class Contract {
  readonly #schema: z.ZodType;
  readonly #respell: Respell | undefined;
  #hasDecimal: boolean | undefined;

  constructor(schema: z.ZodType) {
    this.#schema = z.compile(schema);
    this.#respell = respellerFor(schema);
  }

  takes(text: string): boolean {
    return this.#schema.safeParse(text).success;
  }

  /** What the schema makes of `payload`, or an `Unreadable`. `parseAgain` reads the same payload with another parser. */
  check(payload: unknown, parseAgain: (parser: Parser) => unknown): unknown {
    this.#hasDecimal ??= hasDecimal(this.#schema);
    const spelled = this.#hasDecimal ? this.#respelled(parseAgain(parseNumbersAsText)) : undefined;
    const plain = this.#parse(payload, spelled);
    // A schema that wants an exact integer refuses a rounded one. Only then is the slow parser worth its time.
    const { success, data } = plain.success ? plain : this.#parse(parseAgain(parseExactly), spelled);
    return success ? data : new Unreadable(describeIssues(plain.error?.issues ?? []));
  }

  #parse(payload: unknown, spelled: unknown) {
    this.#respelled(payload);
    return this.#schema.safeParse(this.#hasDecimal ? withDigits(this.#schema, payload, spelled) : payload);
  }

  #respelled(payload: unknown): unknown {
    this.#respell?.(payload);
    return payload;
  }
}

/** Names the places and the kinds of fault. zod's own messages may quote the input. */
function describeIssues(issues: readonly z.core.$ZodIssue[]): string {
  const faults = issues.slice(0, 3).map((issue) => {
    const expected = 'expected' in issue ? `, expected ${issue.expected}` : '';
    return `${issue.path.map(String).join('.') || 'the payload'} is missing or invalid${expected}`;
  });
  return `The payload breaks its contract: ${faults.join('; ')}.`;
}
