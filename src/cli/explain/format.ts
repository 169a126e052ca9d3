import type {
  Answer,
  Explanation,
  Link,
  RunReport,
  Some,
  Verdict,
  WriteReport,
} from '../../diagnostics/inspect/reports.js';
import { formatDuration } from '../../support/duration.js';
import { printable } from '../../support/log.js';

const maxLinks = 20;
const maxItemsPerRun = 8;

/** The answer as a terminal shows it. */
export function formatAnswer(
  { explanations, readers }: Pick<Answer, 'explanations' | 'readers'>,
  now: number,
): string {
  const groups = new Set(explanations.items.map(({ object }) => object.group));
  const blocks = explanations.items.map((it) => explanationLines(it, groups.size > 1, now));
  const unshown = explanations.total - explanations.items.length;
  if (unshown > 0) blocks.push([`and ${unshown} more; choose with -n, --cluster or --controller`]);
  if (readers.total > 0) {
    blocks.push([
      explanations.total > 0
        ? 'A change to it also wakes:'
        : 'No controller reconciles it. A change to it wakes:',
      ...listed(
        readers,
        maxLinks,
        ({ text, controller, written }) =>
          `${text} (controller "${controller}")${written ? ', which writes it' : ''}`,
      ).map(indent),
    ]);
  }
  return `${blocks.map((lines) => lines.map(printable).join('\n')).join('\n\n')}\n`;
}

function explanationLines(explanation: Explanation, namesGroup: boolean, now: number): string[] {
  const { text, object, controller, failures, warnings, next, links, runs } = explanation;
  const failing =
    failures > 0 ? `${failures} failed ${failures === 1 ? 'run' : 'runs in a row'}` : '';
  return [
    `${text} (${namesGroup ? `group "${object.group}", ` : ''}controller "${controller}")`,
    ...labelled('Health', [
      [verdictText(explanation), failing && `(${failing})`].filter(Boolean).join(' '),
    ]),
    ...labelled('Warning', warnings),
    ...labelled('Next run', [next.text]),
    ...labelled('Depends on', listed(links, maxLinks, linkText)),
    ...(runs.length > 0 ? ['', 'Last runs, newest first:'] : []),
    ...runs.flatMap((run) => runLines(run, now)).map(indent),
  ];
}

function runLines(run: RunReport, now: number): string[] {
  const { startedAt, duration, result, error, triggers, reads, writes } = run;
  const started = new Date(startedAt);
  const age = formatDuration(Math.max(0, Math.round((now - started.getTime()) / 1000)) * 1000);
  const took = duration < 1 ? `${duration}ms` : formatDuration(duration);
  return [
    `${started.toTimeString().slice(0, 8)} (${age} ago)  ${result} in ${took}`,
    ...labelled(
      'Trigger',
      triggers.map(({ text, fields }) => `${text}${fieldsText(fields)}`),
    ),
    ...labelled(
      'Read',
      listed(reads, maxItemsPerRun, ({ text, live }) => (live ? `${text} (live)` : text)),
    ),
    ...labelled('Wrote', listed(writes, maxItemsPerRun, writeText)),
    ...labelled('Error', error ? [error] : []),
  ];
}

function linkText(link: Link): string {
  const { text, written, tracked, matches } = link;
  const notes = [
    matches && `${matches.total} found`,
    written && (tracked ? 'written' : 'written, not watched'),
    verdictText(link),
  ].filter(Boolean);
  return notes.length > 0 ? `${text} (${notes.join(', ')})` : text;
}

function writeText({ text, verb, result, fields, error }: WriteReport): string {
  return `${verb} ${text}: ${result}${fieldsText(fields)}${error ? `: ${error}` : ''}`;
}

function verdictText({ health, message }: Partial<Verdict>): string {
  return [health, message].filter(Boolean).join(': ');
}

function fieldsText(fields: readonly string[] = []): string {
  return fields.length > 0 ? ` (${fields.join(', ')})` : '';
}

function listed<T>({ items, total }: Some<T>, max: number, show: (item: T) => string): string[] {
  const lines = items.slice(0, max).map(show);
  return total > lines.length ? [...lines, `and ${total - lines.length} more`] : lines;
}

function labelled(label: string, lines: readonly string[]): string[] {
  return lines
    .filter(Boolean)
    .map((line, at) => indent(`${(at === 0 ? label : '').padEnd(12)}${line}`));
}

function indent(line: string): string {
  return `  ${line}`;
}
