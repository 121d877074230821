const MOST_VALUES = 100;

/** Outcomes, codes and warnings are a topology's own text, which a careless rule may make different for each event. */
export function boundedLabel(): (value: string) => string {
  const seen = new Set<string>();
  return (value) => {
    if (seen.size < MOST_VALUES) seen.add(value);
    return seen.has(value) ? value : 'other';
  };
}
