import type {
  ClusterReport,
  ControllerReport,
  ListedKey,
  Overview,
  RunSummary,
} from '../reports.js';
import { el, keyed, withAttributes, type Child } from './dom.js';
import { firstOf } from './more.js';
import {
  badge,
  clockTime,
  fieldsOf,
  keyText,
  kindText,
  lengthText,
  link,
  questionFor,
  resultBadge,
  table,
  toneOf,
} from './parts.js';
import { timeline } from './timeline.js';

/** What is wrong, in the header. A stopping operator has forgotten its keys, and so counts nothing. */
export function totalsView({ failing, unknown, clusters, operators }: Overview): Child {
  const isWorking = operators.some(({ standby, stopping }) => !standby && !stopping);
  const down = clusters.items.filter((it) => clusterTone(it) === 'bad').length;
  const button = (action: string, ...text: Child[]): Child =>
    withAttributes(el('button.badge.bad', text), { 'data-key': action, 'data-show': action });
  return [
    failing > 0
      ? button('failing', failing, ' failing')
      : isWorking && badge('none', 'none failing'),
    unknown > 0 && button('objects', unknown, ' unknown'),
    down > 0 && button('clusters', down, down === 1 ? ' cluster down' : ' clusters down'),
  ];
}

export function stoppingView({ operators, controllers }: Overview): Child {
  const names = operators.filter(({ stopping }) => stopping).map(({ name }) => name);
  const runs = controllers
    .filter(({ operator }) => names.includes(operator))
    .reduce((sum, { keys }) => sum + keys.running, 0);
  return (
    names.length > 0 &&
    el(
      'p.alert.busy',
      `The operator is stopping (${names.join(', ')}). It starts no run, and lists only the objects whose runs it waits for: `,
      runs,
      '.',
    )
  );
}

export function controllersView(controllers: readonly ControllerReport[], second: number): Child {
  if (controllers.length === 0) return el('p.faint.note', 'No controller is running yet.');
  const failures = (name: string, count: number): Child =>
    withAttributes(el('button.badge.bad', count), {
      'data-show': 'failing',
      'data-filter': name,
      'aria-label': `Show the ${count} failing of ${name}`,
    });
  return table(
    '.controllers',
    [
      `Controllers (${controllers.length})`,
      'Objects',
      'Running',
      'Queued',
      'Delayed',
      'Failing',
      'Runs in the last two minutes',
    ],
    controllers.map(({ operator, name, kind, workers, keys, ticks }) =>
      keyed(
        `${operator} ${name}`,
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
          el(`td.${keys.due + keys.waiting > 0 ? 'busy' : 'none'}`, keys.due + keys.waiting),
          el(keys.delayed > 0 ? 'td' : 'td.none', keys.delayed),
          keys.failing > 0 ? el('td.bad', failures(name, keys.failing)) : el('td.none', 0),
          el('td', timeline(ticks, second)),
        ),
      ),
    ),
  );
}

function clusterTone({ state }: ClusterReport): 'good' | 'busy' | 'bad' {
  return state === 'ready' ? 'good' : ['connecting', 'slow'].includes(state) ? 'busy' : 'bad';
}

export function clustersView(clusters: Overview['clusters']): Child {
  const row = (cluster: ClusterReport): HTMLElement => {
    const { name, state, reason, watches, objects } = cluster;
    const about = reason
      ? el('small.bad', reason)
      : el('small', watches, watches === 1 ? ' watch, ' : ' watches, ', objects, ' cached');
    return keyed(
      name,
      el('div.row', el('b', name || 'hub'), badge(clusterTone(cluster), state), about),
    );
  };
  const [shown, more] = firstOf('clusters', clusters, 50);
  return [shown.map(row), more && el('p.note', more)];
}

export function objectsView(
  objects: Overview['objects'],
  chosen: string,
  isFiltered: boolean,
): Child {
  const row = (summary: ListedKey): HTMLElement => {
    const { object, controller, health, message, event, state, warnings } = summary;
    const [warning] = warnings.map((it) => it.slice(0, it.indexOf(':')));
    const isChosen = questionFor(object, controller) === chosen;
    const element = link(
      summary,
      '.row',
      el('b', keyText(object)),
      warning ? badge('bad', warning) : badge(toneOf(health), health ?? state),
      el('small', [kindText(object), controller, state === 'idle' ? [] : state].flat().join(' · ')),
      message && el(`small.cause.${toneOf(health)}`, message),
      event && el('small.cause.none', `${clockTime(event.lastAt)} ${event.message}`),
    );
    return withAttributes(element, { 'aria-current': isChosen ? 'true' : undefined });
  };
  if (objects.total === 0)
    return el('p.faint.note', isFiltered ? 'No object passes the filter.' : 'No object.');
  const [shown, more] = firstOf('objects', objects, 100);
  return [shown.map(row), more && el('p.note', more)];
}

export function runsView(runs: Overview['runs'], filter: string): Child {
  if (runs.total === 0)
    return el('p.faint.note', filter ? 'No run passes the filter.' : 'No run yet.');
  const [shown, more] = firstOf('runs', runs, 50);
  const heads = ['Time', 'Object', 'Trigger', 'Writes', 'Took', 'Result'];
  return [keyed(filter, table('.runs', heads, shown.map(runRow))), more && el('p.note', more)];
}

function runRow(run: RunSummary): HTMLElement {
  const { controller, text, startedAt, triggers, wrote, failedWrites, duration, result, error } =
    run;
  const id = `run ${controller} ${text} ${startedAt}`;
  const row = el(
    'tr',
    el('td.faint', clockTime(startedAt)),
    el('td', link(run), ' ', el('small', controller)),
    el(
      'td',
      triggers.map((it) => el('div', it.text, fieldsOf(`${id} ${it.text}`, it.fields))),
      error && el('div.cause.bad', error),
      run.waiting && el('div.cause', run.waiting),
    ),
    el('td', wrote, failedWrites > 0 && el('div.bad', failedWrites, ' failed')),
    el('td', lengthText(duration)),
    el('td', resultBadge(result)),
  );
  return withAttributes(row, { 'data-key': id, 'data-history': '' });
}
