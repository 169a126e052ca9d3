import type {
  Answer,
  Explanation,
  Link,
  MemberReport,
  ObjectState,
  RunReport,
  Some,
  Verdict,
  WriteReport,
} from '../../diagnostics/inspect/reports.js';
import { formatDuration } from '../../support/duration.js';
import { printable } from '../../support/log.js';

export interface Style {
  readonly now: number;
  /** Whether long lists are printed whole. */
  readonly all: boolean;
}

const maxLinks = 20;
const maxItemsPerRun = 8;
const maxFields = 6;

/** The answer as a terminal shows it. */
export function formatAnswer(
  { explanations, objects, readers, stopping }: Omit<Answer, 'kinds' | 'standby'>,
  style: Style,
): string {
  const groups = new Set(explanations.items.map(({ object }) => object.group));
  const blocks = [
    ...(stopping ? [['The operator is stopping.']] : []),
    ...explanations.items.map((it) => explanationLines(it, groups.size > 1, style)),
    ...objects.items.map((it) => [
      `${it.text} (no controller reconciles it)`,
      ...labelled('Health', [verdictText(it)]),
      ...stateLines(it, style),
    ]),
  ];
  const unshown =
    explanations.total + objects.total - explanations.items.length - objects.items.length;
  if (unshown > 0) blocks.push([`and ${unshown} more; choose with -n, --cluster or --controller`]);
  if (readers.total > 0) {
    const line = ({ text, controller, written, tracked }: (typeof readers.items)[number]): string =>
      `${text} (controller "${controller}")${written ? `, which writes it${tracked ? '' : ' and is not woken by it'}` : ''}`;
    blocks.push([
      explanations.total + objects.total > 0
        ? 'Read or written by:'
        : 'No controller reconciles it. Read or written by:',
      ...listed(readers, maxLinks, style, line).map(indent),
    ]);
  }
  return `${blocks.map((lines) => lines.map(printable).join('\n')).join('\n\n')}\n`;
}

function explanationLines(explanation: Explanation, namesGroup: boolean, style: Style): string[] {
  const { text, object, controller, failures, warnings, next, links, runs } = explanation;
  const failing =
    failures > 0 ? `${failures} failed ${failures === 1 ? 'run' : 'runs in a row'}` : '';
  return [
    `${text} (${namesGroup ? `group "${object.group}", ` : ''}controller "${controller}")`,
    ...labelled('Health', [
      [verdictText(explanation), failing && `(${failing})`].filter(Boolean).join(' '),
    ]),
    ...labelled('Warning', warnings),
    ...stateLines(explanation, style),
    ...labelled('Next run', [next.text]),
    ...labelled('Depends on', listed(links, maxLinks, style, linkText)),
    ...(runs.length > 0 ? ['', 'Last runs, newest first:'] : []),
    ...runs.flatMap((run) => runLines(run, style)).map(indent),
  ];
}

function stateLines({ members, conditions, events }: ObjectState, style: Style): string[] {
  const { now } = style;
  return [
    ...labelled(
      'Members',
      members ? [members.error ?? '', ...listed(members, maxLinks, style, memberText)] : [],
    ),
    ...labelled(
      'Conditions',
      conditions.map(
        ({ type, status, reason, message }) =>
          `${type}=${status}${reason ? ` (${reason})` : ''}${message ? `: ${message}` : ''}`,
      ),
    ),
    ...labelled(
      'Events',
      events.map(
        ({ reason, message, count, lastAt }) =>
          `Warning ${reason} (${ageOf(lastAt, now)} ago${count > 1 ? `, ${count} times` : ''}): ${message}`,
      ),
    ),
  ];
}

function memberText({ cluster, role, health, replicas, facts, message }: MemberReport): string {
  const { wanted, ready } = replicas ?? {};
  const parts = [
    role,
    replicas && (ready === undefined ? `${wanted} wanted` : `${ready} of ${wanted} ready`),
    health,
    ...facts.map(({ label, text }) => `${label}: ${text}`),
    message,
  ];
  return `${cluster}: ${parts.filter(Boolean).join('; ')}`;
}

function runLines(run: RunReport, style: Style): string[] {
  const { startedAt, duration, result, error, triggers, reads, writes } = run;
  const took = duration < 1 ? `${duration}ms` : formatDuration(duration);
  return [
    `${new Date(startedAt).toTimeString().slice(0, 8)} (${ageOf(startedAt, style.now)} ago)  ${result} in ${took}`,
    ...labelled(
      'Trigger',
      triggers.map(({ text, fields }) => `${text}${fieldsText(style, fields)}`),
    ),
    ...labelled(
      'Read',
      listed(reads, maxItemsPerRun, style, ({ text, live }) => (live ? `${text} (live)` : text)),
    ),
    ...labelled(
      'Wrote',
      listed(
        writes,
        maxItemsPerRun,
        style,
        (it) => writeText(it, style),
        (it) => it.result === 'failed',
      ),
    ),
    ...labelled('Ended', run.waiting ? [run.waiting] : []),
    ...labelled('Error', error ? [error] : []),
  ];
}

function ageOf(time: string, now: number): string {
  return formatDuration(Math.max(0, Math.round((now - Date.parse(time)) / 1000)) * 1000);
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

function writeText({ text, verb, result, fields, error }: WriteReport, style: Style): string {
  return `${verb} ${text}: ${result}${fieldsText(style, fields)}${error ? `: ${error}` : ''}`;
}

function verdictText({ health, message }: Partial<Verdict>): string {
  return [health, message].filter(Boolean).join(': ');
}

function fieldsText(style: Style, fields: readonly string[] = []): string {
  const names = listed({ items: fields, total: fields.length }, maxFields, style, String);
  return names.length > 0 ? ` (${names.join(', ')})` : '';
}

/** The first items, and any later one that must not be missed. */
function listed<T>(
  { items, total }: Some<T>,
  max: number,
  { all }: Style,
  show: (item: T) => string,
  isNeeded = (_item: T): boolean => false,
): string[] {
  const lines = items.filter((it, at) => all || at < max || isNeeded(it)).map((it) => show(it));
  const hint = all ? ', which were not kept' : '; see --all';
  return total > lines.length ? [...lines, `and ${total - lines.length} more${hint}`] : lines;
}

function labelled(label: string, lines: readonly string[]): string[] {
  return lines
    .filter(Boolean)
    .map((line, at) => indent(`${(at === 0 ? label : '').padEnd(12)}${line}`));
}

function indent(line: string): string {
  return `  ${line}`;
}
