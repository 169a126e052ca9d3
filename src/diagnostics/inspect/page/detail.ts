import type {
  Answer,
  Explanation,
  Link,
  ObjectReport,
  Relations,
  RunReport,
  Some,
  Verdict,
} from '../reports.js';
import { el, keyed, withAttributes, type Child } from './dom.js';
import { graph, type GraphNode } from './graph.js';
import { membersView } from './members.js';
import { firstOf, whole } from './more.js';
import { badge, clockTime, fieldsOf, lengthText, link, resultBadge, toneOf } from './parts.js';

const maxLines = 6;

/** The name of the chosen object, and its health where that is known. */
export function subjectOf(answer: Answer, question: string): Partial<Verdict> & { text: string } {
  const asked = new URLSearchParams(question);
  const key = [asked.get('namespace'), asked.get('name')].filter(Boolean).join('/');
  const cluster = asked.get('cluster') ? ` in cluster "${asked.get('cluster')}"` : '';
  const text = `${asked.get('kind')?.split('.')[0] ?? ''} ${key}${cluster}`;
  return answer.explanations.items[0] ?? answer.objects.items[0] ?? { text };
}

/** The chosen object. `question` is what was asked. */
export function detailView(answer: Answer | undefined, question: string): Child {
  if (!answer)
    return el('section', el('p.faint.note', 'Choose an object to see what it reads and writes.'));
  const { explanations, objects, readers, stopping, standby } = answer;
  const subject = subjectOf(answer, question);
  if (explanations.total + objects.total + readers.total === 0) {
    const why = stopping
      ? 'The operator is stopping, and knows nothing of it any more.'
      : standby
        ? 'This replica is starting, or another one leads.'
        : 'No controller reconciles or reads it now.';
    return el('section', el('h2', subject.text), el('p.faint.note', why));
  }
  const [explained, moreExplained] = firstOf('detail explanations', explanations, 10);
  const [cached, moreCached] = firstOf('detail objects', objects, 10);
  return [
    explained.map(explanationView),
    moreExplained,
    cached.map(objectView),
    moreCached,
    (readers.total > 0 || objects.total > 0) &&
      keyed(
        `readers ${question}`,
        readersView(subject, readers, explanations.total + objects.total > 0),
      ),
  ];
}

function explanationView(explanation: Explanation): Child {
  const { text, object, operator, controller, health, decidedBy, warnings, next, links, runs } =
    explanation;
  const id = `detail ${operator} ${controller} ${text}`;
  const [written, read] = sidesOf(links);
  const troubled = links.items.filter(
    (it) => it.health && it.health !== 'Current' && (it.message ?? it.matches?.total),
  );
  const section = el(
    'section',
    heading(explanation, `controller ${controller}`),
    warnings.map((warning) => keyed('warning', el('p.alert.bad', warning))),
    stateView(id, explanation),
    graph(
      id,
      { ...read, title: 'Reads', none: 'nothing else' },
      { text, object, health },
      { ...written, title: 'Writes', none: 'nothing else' },
    ),
    keyed(
      'facts',
      el(
        'dl.facts',
        fact('Health', health === 'Current' && decidedBy === 'nothing' ? [silent] : []),
        fact(
          'Not ready',
          lines(`${id} troubled`, whole(troubled), (it) => troubleLine(id, it)),
        ),
        fact('Next run', [next.text]),
      ),
    ),
    keyed(
      'history',
      el(
        'div.history.scroll',
        runs.map((run) => runView(id, run)),
      ),
    ),
  );
  return keyed(id, section);
}

const silent = 'Its runs succeed. The object itself shows no sign of health.';

function objectView(report: ObjectReport): Child {
  const id = `detail ${report.text}`;
  return keyed(id, el('section', heading(report, 'not reconciled here'), stateView(id, report)));
}

function heading({ text, health }: ObjectReport, note: string): HTMLElement {
  return el(
    'h2',
    el('span', text),
    health && badge(toneOf(health), health),
    el('span.faint', note),
  );
}

function stateView(
  id: string,
  { text, health, message, members, conditions, events }: ObjectReport,
): Child {
  // Older warnings, and those about an object that has recovered, may be over.
  const newest = health === 'Current' ? undefined : events[0];
  const facts = [
    fact(
      'Conditions',
      lines(`${id} conditions`, whole(conditions), (it) => [
        el('b', `${it.type}=${it.status}`),
        it.reason && [' ', el('code', it.reason)],
        it.message && ` ${it.message}`,
      ]),
    ),
    fact(
      'Warning Events',
      lines(
        `${id} events`,
        whole(events),
        (it) => [
          el(it === newest ? 'b.bad' : 'b', it.reason),
          el('span.faint', ` ${clockTime(it.lastAt)}`, it.count > 1 && [', ', it.count, ' times']),
          ` ${it.message}`,
        ],
        3,
      ),
    ),
  ];
  return [
    message && keyed('message', el(`p.alert.${toneOf(health)}`, message)),
    members && membersView(id, text, members),
    facts.some(Boolean) && keyed('state', el('dl.facts.state', facts)),
  ];
}

function readersView(
  subject: GraphNode,
  readers: Answer['readers'],
  isNamed: boolean,
): HTMLElement {
  const [writing, reading] = sidesOf(readers);
  const { text, object, health } = subject;
  return el(
    'section',
    el('h2', isNamed ? 'Who else uses it' : text),
    graph(
      'detail readers',
      { ...writing, title: 'Written by', none: 'no other run of this operator' },
      { text, object, health },
      { ...reading, title: 'Read by', none: 'nothing else' },
    ),
  );
}

/** Splits relations into the written and the others. */
function sidesOf({
  items,
  total,
  totalWritten,
}: Relations<GraphNode>): [Some<GraphNode>, Some<GraphNode>] {
  return [
    { items: items.filter((it) => it.written), total: totalWritten },
    { items: items.filter((it) => !it.written), total: total - totalWritten },
  ];
}

function troubleLine(id: string, trouble: Link): Child {
  const { text, message, matches } = trouble;
  if (!matches) return [link(trouble), `: ${message}`];
  const [worst, more] = firstOf(`${id} ${text}`, matches, 3);
  return [
    `${text}: `,
    joined([...worst.map((it) => [link(it), it.health && ` (${it.health})`]), more]),
  ];
}

function runView(owner: string, run: RunReport): Child {
  const { startedAt, duration, result, error, triggers, reads, writes } = run;
  const id = `${owner} ${startedAt}`;
  // A failed write must not hide behind "and N more".
  const failedFirst = writes.items.toSorted(
    (a, b) => Number(b.result === 'failed') - Number(a.result === 'failed'),
  );
  const article = el(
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
        triggers.map((it) => [link(it), fieldsOf(`${id} ${it.text}`, it.fields)]),
      ),
      fact(
        'Read',
        reads.total > 0
          ? [
              joined(
                lines(`${id} reads`, reads, (it) => [
                  link(it),
                  it.live && el('span.faint', ' live'),
                ]),
              ),
            ]
          : [],
      ),
      fact(
        'Wrote',
        lines(`${id} writes`, { ...writes, items: failedFirst }, (it) => [
          link(it),
          el(
            it.result === 'failed' ? 'span.bad' : 'span.faint',
            ` ${it.verb}: ${it.result}`,
            it.error && `: ${it.error}`,
          ),
          fieldsOf(`${id} ${it.verb} ${it.text}`, it.fields),
        ]),
      ),
      fact('Ended', run.waiting ? [run.waiting] : []),
      fact('Error', error ? [el('span.bad', error)] : []),
    ),
  );
  return withAttributes(article, { 'data-key': startedAt, 'data-history': '' });
}

function lines<T>(id: string, list: Some<T>, line: (item: T) => Child, max = maxLines): Child[] {
  const [items, more] = firstOf(id, list, max);
  return [...items.map(line), ...(more ? [more] : [])];
}

function joined(parts: readonly Child[]): Child {
  return parts.filter(Boolean).map((part, at) => [at > 0 && ', ', part]);
}

function fact(name: string, content: readonly Child[]): Child {
  const row = (line: Child): HTMLElement => {
    const element = el('div', line);
    // So that a line's link or button is still the same element when lines are added before it.
    const control = element.querySelector('a, button');
    return keyed(
      control?.getAttribute('href') ?? control?.getAttribute('data-list') ?? '',
      element,
    );
  };
  return (
    content.length > 0 && [keyed(name, el('dt', name)), keyed(name, el('dd', content.map(row)))]
  );
}
