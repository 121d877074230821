import { transliterate } from 'transliteration';

export function slugOf(name: string): string {
  // Soft and hard signs have no letter of their own, and must not split a word.
  const words = transliterate(name.replace(/[ьъ]/gi, ''))
    .toLowerCase()
    .match(/[a-z\d]+/g);
  return words?.join('-') ?? 'company';
}

/** `slug` itself, or the first of `slug-2`, `slug-3`, … that is not taken. */
export function firstFree(slug: string, taken: ReadonlySet<string>): string {
  let candidate = slug;
  for (let number = 2; taken.has(candidate); number++) candidate = `${slug}-${number}`;
  return candidate;
}
