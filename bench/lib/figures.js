const comparisons = {
  under: { words: 'under', holds: (value, limit) => value < limit },
  atMost: { words: 'at most', holds: (value, limit) => value <= limit },
  atLeast: { words: 'at least', holds: (value, limit) => value >= limit },
};

/** A measurement. It has `met` only if it has a target and `isJudged`. */
export function figureOf(isJudged, name, value, unit = '', target) {
  if (!Number.isFinite(value)) throw new Error(`the figure "${name}" is ${value}`);
  if (!target) return { name, value, unit };
  const [[type, limit] = [], ...others] = Object.entries(target);
  if (!Object.hasOwn(comparisons, type) || others.length > 0)
    throw new Error(`the target of "${name}" must be one of {under}, {atMost} and {atLeast}`);
  const met = isJudged ? comparisons[type].holds(value, limit) : undefined;
  return { name, value, unit, target, met };
}

export function formatResult({ name, description, figures, notes, error }) {
  const rows = figures.map(cellsOf);
  const width = (column) => Math.max(...rows.map((row) => row[column].length));
  const lines = rows.map(([what, measured, target, verdict]) =>
    [what.padEnd(width(0)), measured.padStart(width(1)), target.padEnd(width(2)), verdict]
      .join('   ')
      .trimEnd(),
  );
  const body = [...lines, ...notes, ...(error ? [`FAILED: ${error}`] : [])];
  return [description ? `${name}: ${description}` : name, ...body].join('\n  ');
}

function cellsOf({ name, value, unit, target = {}, met }) {
  const amount = (number) => {
    const digits = Math.abs(number) < 100 ? { maximumSignificantDigits: 3 } : {};
    const text = number.toLocaleString('en', { maximumFractionDigits: 0, ...digits });
    return `${text} ${unit}`.trimEnd();
  };
  const wanted = Object.entries(target).map(
    ([type, limit]) => `target: ${comparisons[type].words} ${amount(limit)}`,
  );
  return [name, amount(value), wanted.join(''), { true: 'met', false: 'MISSED' }[met] ?? ''];
}
