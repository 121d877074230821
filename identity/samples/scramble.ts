import { createHash } from 'node:crypto';

const ALPHABETS = ['0123456789', 'abcdefghijklmnopqrstuvwxyz', 'абвгдеёжзийклмнопрстуфхцчшщъыьэюя'];
const LETTER_OR_DIGIT = /[\p{L}\p{N}]/gu;
const ROUNDS = 8;

/** As many bytes as asked for, which only the holder of `secret` can tell from random ones. */
export function keyedBytes(secret: Buffer, input: Buffer | string, length: number): Buffer {
  return createHash('shake256', { outputLength: length }).update(secret).update(input).digest();
}

/**
 * Enciphers the letters and digits of a text and keeps its shape: digits stay digits, Latin and Cyrillic letters keep
 * their script and case, and all else stays. It is a Feistel network, so two texts never give the same result, save
 * that letters of other scripts are first folded into Cyrillic. Each `context` gives another cipher.
 */
export function scramble(secret: Buffer, text: string, context = ''): string {
  const symbols = (text.match(LETTER_OR_DIGIT) ?? []).map(toSymbol);
  if (symbols.length === 0) return text;
  const middle = symbols.length >> 1;
  let [source, target] = [symbols.slice(0, middle), symbols.slice(middle)];
  for (let round = 0; round < ROUNDS; round++) {
    const input = `${round} ${symbols.length} ${context} ${source.map(({ alphabet, at }) => alphabet[at]).join('')}`;
    const shifts = keyedBytes(secret, input, 2 * target.length);
    for (const [index, symbol] of target.entries()) {
      symbol.at = (symbol.at + shifts.readUInt16BE(2 * index)) % symbol.alphabet.length;
    }
    [source, target] = [target, source];
  }
  let next = 0;
  return text.replace(LETTER_OR_DIGIT, (original) => {
    const { alphabet, at } = symbols[next++]!;
    return original === original.toLowerCase() ? alphabet[at]! : alphabet[at]!.toUpperCase();
  });
}

function toSymbol(character: string): { alphabet: string; at: number } {
  const lower = character.toLowerCase();
  const own = ALPHABETS.find((alphabet) => alphabet.includes(lower));
  if (own) return { alphabet: own, at: own.indexOf(lower) };
  const alphabet = ALPHABETS.at(-1)!;
  return { alphabet, at: lower.codePointAt(0)! % alphabet.length };
}
