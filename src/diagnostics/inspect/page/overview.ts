import type { ClusterReport, ControllerReport, Overview, KeySummary } from '../reports.js';
import { el, withAttributes, type Child } from './dom.js';
import {
  badge,
  clockTime,
  fieldsOf,
  keyText,
  kindText,
  lengthText,
  link,
  questionFor,
  rest,
  resultBadge,
  table,
  toneOf,
  type Tone,
} from './parts.js';
import { timeline } from './timeline.js';

export function controllersView([controllers, second]: [
  readonly ControllerReport[],
  number,
]): Child {
  if (controllers.length === 0) return el('p.faint.note', 'No controller is running yet.');
  const count = (value: number, tone: Tone): HTMLElement =>
    el(`td.${value > 0 ? tone : 'none'}`, value);
  return table(
    '.controllers',
    [
      'Controller',
      'Objects',
      'Running',
      'Queued',
      'Delayed',
      'Failing',
      'Runs in the last two minutes',
    ],
    controllers.map(({ operator, name, kind, workers, keys, ticks }) =>
      el(
        'tr',
        withAttributes(el('td', el('b', name), ' ', el('span.faint', kind)), {
          title: `${operator}/${name}`,
        }),
        el('td', keys.all),
        el(
          `td.${keys.running > 0 ? 'busy' : 'none'}`,
          keys.running,
          el('span.faint', ' / ', workers),
        ),
        count(keys.due + keys.waiting, 'busy'),
        el(keys.delayed > 0 ? 'td' : 'td.none', keys.delayed),
        count(keys.failing, 'bad'),
        el('td', timeline(ticks, second)),
      ),
    ),
  );
}

export function clustersView(clusters: Overview['clusters']): Child {
  const row = ({ name, state, reason, watches, objects }: ClusterReport): HTMLElement =>
    el(
      'div.row',
      el('b', name || 'hub'),
      badge(
        state === 'ready' ? 'good' : ['connecting', 'slow'].includes(state) ? 'busy' : 'bad',
        state,
      ),
      reason
        ? el('small.bad', reason)
        : el('small', watches, watches === 1 ? ' watch, ' : ' watches, ', objects, ' cached'),
    );
  return [clusters.items.map(row), rest(clusters)];
}

export function objectsView([objects, chosen]: [Overview['objects'], string]): Child {
  const row = (summary: KeySummary): HTMLElement => {
    const { object, controller, health, state, warnings } = summary;
    const [warning] = warnings.map((it) => it.slice(0, it.indexOf(':')));
    return link(
      summary,
      questionFor(object, controller) === chosen ? '.row.chosen' : '.row',
      el('b', keyText(object)),
      warning ? badge('bad', warning) : badge(toneOf(health), health ?? state),
      el('small', [kindText(object), controller, state === 'idle' ? [] : state].flat().join(' · ')),
    );
  };
  if (objects.total === 0) return el('p.faint.note', 'No object.');
  return [objects.items.map(row), rest(objects, '; filter to find one')];
}

export function runsView(runs: Overview['runs']): Child {
  if (runs.length === 0) return el('p.faint.note', 'No run yet.');
  return table(
    '.runs',
    ['Time', 'Object', 'Trigger', 'Writes', 'Took', 'Result'],
    runs.map((run) => {
      const { startedAt, triggers, writes, duration, result, error, object } = run;
      const [first] = triggers;
      // A list that is cut has its unchanged writes last.
      const made = writes.items.filter((it) => it.result !== 'unchanged').length;
      return el(
        'tr',
        el('td.faint', clockTime(startedAt)),
        el('td', link(run, '', `${object.kind} ${keyText(object)}`)),
        withAttributes(el('td', first?.text, fieldsOf(first?.fields)), {
          title: triggers.map(({ text }) => text).join('\n'),
        }),
        el('td', made < writes.items.length ? made : writes.total),
        el('td', lengthText(duration)),
        withAttributes(el('td', resultBadge(result)), { title: error }),
      );
    }),
  );
}
