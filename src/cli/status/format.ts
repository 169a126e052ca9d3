import { styleText } from 'node:util';
import { formatKey } from '../../objects/types.js';
import { overallStatus, unready, type Row } from '../../operators/resource-group/tools.js';
import { printable } from '../../support/log.js';

const colours = {
  Current: 'green',
  InProgress: 'yellow',
  Terminating: 'yellow',
  NotFound: 'yellow',
  Unknown: 'magenta',
  Failed: 'red',
} as const;
/** kstatus is the usual judge, and where nothing decided, the message says so. */
const judges = {
  rule: '[your rule]',
  builtInRule: '[built-in rule]',
  convention: '[convention]',
  kstatus: '',
  nothing: '',
};
const maxNameWidth = 70;
const maxIndent = 20;
const maxNamedRows = 10;

const nameOf = (row: Row): string => `${row.kind} ${formatKey(row)}`;
const causeOf = ({ status, reason, message }: Row): string =>
  [reason !== status && reason, message].filter(Boolean).join(': ');

export function describeRow(row: Row): string {
  const cause = causeOf(row);
  return printable(`${nameOf(row)} is ${row.status}${cause && ` (${cause})`}`);
}

/** The rows that are not Current, the Failed ones first. */
export function describeUnready(rows: readonly Row[]): string {
  const all = unready(rows).sort(
    (a, b) => Number(b.status === 'Failed') - Number(a.status === 'Failed'),
  );
  const rest = all.length > maxNamedRows ? [`and ${all.length - maxNamedRows} more`] : [];
  return [...all.slice(0, maxNamedRows).map(describeRow), ...rest].join('; ');
}

export function treeLines(rows: readonly Row[], coloured: boolean): string[] {
  const names = branchesOf(rows).map((branch, at) => branch + printable(nameOf(rows[at]!)));
  const width = names.reduce((max, { length }) => Math.max(max, Math.min(length, maxNameWidth)), 0);
  return rows.map((row, at) => {
    const padded = row.status.padEnd('Terminating'.length);
    const cause = [printable(causeOf(row)), judges[row.decidedBy ?? 'nothing']]
      .filter(Boolean)
      .join(' ');
    const status =
      coloured && row.decidedBy !== 'nothing'
        ? styleText(colours[row.status], padded, { validateStream: false })
        : padded;
    return `${names[at]!.padEnd(width)}  ${status}  ${cause}`.trimEnd();
  });
}

/** The tree lines to the left of each row. Drawn from the last row up, as a line depends on the rows below. */
function branchesOf(rows: readonly Row[]): string[] {
  const goesOn: boolean[] = [];
  const branches = rows.toReversed().map((row) => {
    const depth = Math.min(row.depth, maxIndent);
    const trunk = Array.from({ length: depth - 1 }, (_, at) => (goesOn[at + 1] ? '│  ' : '   '));
    const branch = depth === 0 ? '' : trunk.join('') + (goesOn[depth] ? '├─ ' : '└─ ');
    goesOn.length = depth;
    goesOn[depth] = true;
    return branch;
  });
  return branches.reverse();
}

export function tally(rows: readonly Row[]): string {
  const total = rows.filter(({ summarizes }) => !summarizes).length;
  return `${total - unready(rows).length} of ${total} Current`;
}

export function toJson(rows: readonly Row[], indent?: number): string {
  const objects = rows.map((row) => {
    const { group, kind, namespace, name, depth, status, reason, message, decidedBy } = row;
    return { group, kind, namespace, name, depth, status, reason, message, decidedBy };
  });
  const text = JSON.stringify({ status: overallStatus(rows), objects }, undefined, indent);
  // JSON leaves some control characters as they are.
  return text.split('\n').map(printable).join('\n');
}
