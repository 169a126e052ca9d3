import { median } from './measure.js';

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

/** Measures side by side. Each of `lines` has a list of samples for each of `columns`. */
export function tableOf({ name, title, columns, missing = [], lines }) {
  const cellOf = (column, samples) => {
    if (missing.includes(column)) return 'missing';
    return samples.length > 0 ? { median: median(samples), samples } : null;
  };
  const measures = lines.map(({ name, unit, samples }) => ({
    name,
    unit,
    values: Object.fromEntries(columns.map((it, at) => [it, cellOf(it, samples[at])])),
  }));
  return { name, title, measures };
}

export function formatResult({ name, description, tables, figures, notes, error }) {
  const body = [
    ...tables.flatMap((table) => [...formatTable(table), '']),
    ...align(figures.map(cellsOf), (column) => column === 1),
    ...notes,
    ...(error ? [`FAILED: ${error}`] : []),
  ];
  const heading = description ? `${name}: ${description}` : name;
  return [heading, ...body.map((line) => line && `  ${line}`)].join('\n');
}

function formatTable({ name, title, measures }) {
  const textOf = (cell) => {
    if (!cell?.samples) return cell ?? '';
    const [least, most] = [Math.min(...cell.samples), Math.max(...cell.samples)];
    const range = least < most ? ` (${amountOf(least)}-${amountOf(most)})` : '';
    return amountOf(cell.median) + range;
  };
  const rows = measures.map(({ name, unit, values }) => [
    unit ? `  ${name}, ${unit}` : `  ${name}`,
    ...Object.values(values).map(textOf),
  ]);
  const head = ['', ...Object.keys(measures[0].values)];
  return [`${name}: ${title}`, ...align([head, ...rows], (column) => column > 0)];
}

function align(rows, isRight) {
  const width = (column) => Math.max(...rows.map((row) => row[column].length));
  const pad = (cell, at) => (isRight(at) ? cell.padStart(width(at)) : cell.padEnd(width(at)));
  return rows.map((row) => row.map(pad).join('   ').trimEnd());
}

function cellsOf({ name, value, unit, target = {}, met }) {
  const wanted = Object.entries(target).map(
    ([type, limit]) => `target: ${comparisons[type].words} ${amountOf(limit, unit)}`,
  );
  const verdict = { true: 'met', false: 'MISSED' }[met] ?? '';
  return [name, amountOf(value, unit), wanted.join(''), verdict];
}

function amountOf(number, unit = '') {
  const digits = Math.abs(number) < 100 ? { maximumSignificantDigits: 3 } : {};
  const text = number.toLocaleString('en', { maximumFractionDigits: 0, ...digits });
  return `${text} ${unit}`.trimEnd();
}
