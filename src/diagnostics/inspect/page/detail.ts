import type { Answer, Explanation, Link, Relations, RunReport, Some } from '../reports.js';
import { el, type Child } from './dom.js';
import { graph, type GraphNode, type Side } from './graph.js';
import { badge, clockTime, fieldsOf, lengthText, link, resultBadge, toneOf } from './parts.js';

const maxPerRun = 6;

/** The chosen object. `question` is what was asked. */
export function detailView([answer, question]: [Answer | undefined, string]): Child {
  if (!answer)
    return el('section', el('p.faint.note', 'Choose an object to see what it reads and writes.'));
  const { explanations, readers } = answer;
  const asked = new URLSearchParams(question);
  const key = [asked.get('namespace'), asked.get('name')].filter(Boolean).join('/');
  const text = `${asked.get('kind')?.split('.')[0] ?? ''} ${key}`;
  if (explanations.total + readers.total === 0)
    return el(
      'section',
      el('h2', text),
      el('p.faint.note', 'No controller reconciles or reads it now.'),
    );
  return [explanations.items.map(explanationView), readers.total > 0 && readersView(text, readers)];
}

function explanationView(explanation: Explanation): Child {
  const { text, controller, health, message, warnings, next, links, runs } = explanation;
  const [written, read] = sidesOf(links);
  const troubled = links.items.filter(
    (it) => it.health !== 'Current' && (it.message ?? it.matches?.total),
  );
  return el(
    'section',
    el(
      'h2',
      el('span', text),
      health && badge(toneOf(health), health),
      el('span.faint', `controller ${controller}`),
    ),
    warnings.map((warning) => el('p.alert.bad', warning)),
    message && el(`p.alert.${toneOf(health)}`, message),
    graph(
      { ...read, title: 'Reads' },
      { text, object: explanation.object, health, controller },
      { ...written, title: 'Writes' },
    ),
    el(
      'dl.facts',
      fact('Not ready', firstLines({ items: troubled, total: troubled.length }, troubleLine)),
      fact('Next run', [next.text]),
    ),
    el('div.history.scroll.short', runs.map(runView)),
  );
}

function readersView(text: string, readers: Answer['readers']): Child {
  const [writing, reading] = sidesOf(readers);
  return el(
    'section',
    el('h2', el('span', text), el('span.faint', 'as others see it')),
    graph({ ...writing, title: 'Written by' }, { text }, { ...reading, title: 'Read by' }),
  );
}

/** Splits relations into the written and the others. */
function sidesOf({
  items,
  total,
  totalWritten,
}: Relations<GraphNode>): [Omit<Side, 'title'>, Omit<Side, 'title'>] {
  const side = (nodes: readonly GraphNode[], all: number): Omit<Side, 'title'> => ({
    nodes,
    unsent: all - nodes.length,
  });
  return [
    side(
      items.filter((it) => it.written),
      totalWritten,
    ),
    side(
      items.filter((it) => !it.written),
      total - totalWritten,
    ),
  ];
}

function troubleLine(trouble: Link): Child {
  const { message, matches } = trouble;
  if (!matches) return [link(trouble), `: ${message}`];
  const worst = matches.items.filter(({ health }) => health !== 'Current').slice(0, 3);
  return worst.map((it, at) => [at > 0 && ', ', link(it), it.health && ` (${it.health})`]);
}

function runView(run: RunReport): Child {
  const { startedAt, duration, result, error, triggers, reads, writes } = run;
  return el(
    'article',
    el(
      'div.when',
      el('b', clockTime(startedAt)),
      resultBadge(result),
      el('span.faint', lengthText(duration)),
    ),
    el(
      'dl',
      fact(
        'Trigger',
        triggers.map((it) => [link(it), fieldsOf(it.fields)]),
      ),
      fact(
        'Read',
        inOneLine(firstLines(reads, (it) => [link(it), it.live && el('span.faint', ' live')])),
      ),
      fact(
        'Wrote',
        firstLines(writes, (it) => [
          link(it),
          el(it.result === 'failed' ? 'span.bad' : 'span.faint', ` ${it.verb}: ${it.result}`),
          fieldsOf(it.fields),
        ]),
      ),
      fact('Error', error ? [el('span.bad', error)] : []),
    ),
  );
}

function firstLines<T>({ items, total }: Some<T>, line: (item: T) => Child): Child[] {
  const lines = items.slice(0, maxPerRun).map(line);
  return total > lines.length
    ? [...lines, el('span.faint', 'and ', total - lines.length, ' more')]
    : lines;
}

function inOneLine(lines: readonly Child[]): Child[] {
  return lines.length > 0 ? [lines.map((line, at) => [at > 0 && ', ', line])] : [];
}

function fact(name: string, lines: readonly Child[]): Child {
  return (
    lines.length > 0 && [
      el('dt', name),
      el(
        'dd',
        lines.map((line) => el('div', line)),
      ),
    ]
  );
}
