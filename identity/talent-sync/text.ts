/** Cleans the text fields of one event, and collects what there was to warn about. */
export class TextCleaner {
  readonly warnings: string[] = [];

  /** Trimmed, without NUL, and cut to `maxLength` code points. Null if nothing is left. */
  clean(given: string | null | undefined, maxLength = Infinity): string | null {
    if (!given) return null;
    const hasNul = given.includes('\0');
    if (hasNul) this.warnings.push('nul-dropped');
    const text = (hasNul ? given.replaceAll('\0', '') : given).toWellFormed().trim();
    if (text.length <= maxLength) return text || null;
    const kept = Array.from(text.slice(0, maxLength * 2))
      .slice(0, maxLength)
      .join('');
    if (kept !== text) this.warnings.push('text-truncated');
    return kept.trimEnd();
  }

  /** Null, with a warning, for an address that is not valid. */
  email(given: string | null | undefined): string | null {
    const address = this.clean(given);
    if (address === null || (address.length <= MAX_EMAIL_LENGTH && EMAIL.test(address))) return address;
    this.warnings.push('invalid-email');
    return null;
  }
}

const MAX_EMAIL_LENGTH = 254;
/** Dot-separated atoms on both sides, in any script: zod's own pattern refuses `.рф` and `&`. */
const EMAIL =
  /^[\p{L}\p{M}\p{N}!#$%&'*+/=?^_`{|}~-]+(?:\.[\p{L}\p{M}\p{N}!#$%&'*+/=?^_`{|}~-]+)*@(?:[\p{L}\p{N}][\p{L}\p{M}\p{N}-]*\.)+\p{L}[\p{L}\p{M}\p{N}-]+$/u;
