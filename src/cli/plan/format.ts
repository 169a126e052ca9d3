import { stringifyJson } from '../../objects/json.js';
import { formatKey } from '../../objects/types.js';
import { printable } from '../../support/log.js';
import { describeChanges } from '../changes.js';
import type { Change, Gap, ObjectName, Plan } from './report.js';

const limits = { names: 5, lines: 40, width: 300, groups: 20 };
const noLimits = { names: Infinity, lines: Infinity, width: Infinity, groups: Infinity };

/** In the order of the summary, each for one object and for several. */
const effects = {
  restart: ['restarts', 'restart'],
  recreate: ['is recreated', 'are recreated'],
  delete: ['is deleted', 'are deleted'],
  create: ['is created', 'are created'],
  update: ['changes', 'change'],
} as const;
const gapTitles = { unknown: 'unknown', notPreviewed: 'not previewed' } as const;

/** The plan for people. Objects with equal diffs share one, and long lists are cut unless `isWhole`. */
export function formatPlan(plan: Plan, isWhole: boolean): string {
  const { names, lines, width, groups } = isWhole ? noLimits : limits;
  const subjects = (objects: readonly ObjectName[]): string => {
    const shown = objects.slice(0, names).map(nameOf).join(', ');
    const rest = objects.length > names ? `, and ${objects.length - names} more` : '';
    const { kind } = objects[0]!;
    return objects.length > 1
      ? `${counted(objects.length, kind)}: ${shown}${rest}`
      : `${kind} ${shown}`;
  };
  const describeGroup = (group: readonly Change[]): string[] => {
    const { action, restarts, fields, deletedWith } = group[0]!;
    const diff = describeChanges(fields).map((it) =>
      it.length > width ? `${it.slice(0, width)}...` : it,
    );
    if (deletedWith) diff.push(`with ${group.length > 1 ? 'their' : 'its'} ${deletedWith}`);
    if (action === 'update' && diff.length === 0)
      diff.push("only kubeloop's own marks, or the times of conditions");
    return [
      `${action}${restarts ? ' and restart' : ''} ${subjects(group)}`,
      ...cut(diff, lines, 'lines').map((it) => `  ${it}`),
    ];
  };
  const describeGap = (group: readonly Gap[]): string[] => {
    const { type, controller, cause } = group[0]!;
    const objects = group.flatMap(({ object }) => object ?? []);
    if (objects.length === 0) return [`${gapTitles[type]}: ${cause}`];
    return [`${gapTitles[type]}: ${subjects(objects)} (controller ${controller})`, `  ${cause}`];
  };
  const blocks = [
    ...byEffect(plan.changes).map((changes) =>
      grouped(changes, (it) => stringifyJson([it.fields, it.deletedWith ?? ''])).map(describeGroup),
    ),
    grouped(plan.gaps, (it) => [it.type, it.controller, it.cause].join()).map(describeGap),
  ].flatMap((all) =>
    cut(
      all.map((it) => it.map(printable).join('\n')),
      groups,
      'like these',
    ),
  );
  return `${[...blocks, summaryOf(plan)].join('\n\n')}\n`;
}

/** Such as `412 objects: 3 Deployments restart, 1 PersistentVolumeClaim is deleted`. */
export function summaryOf({ objects, changes, gaps }: Plan): string {
  const parts = byEffect(changes).map((group) => {
    const verb = effects[effectOf(group[0]!)][group.length === 1 ? 0 : 1];
    return `${counted(group.length, group[0]!.kind)} ${verb}`;
  });
  const records = changes.filter(({ inventory }) => inventory).length;
  if (records > 0)
    parts.push(`${counted(records, 'record')} of children ${records > 1 ? 'are' : 'is'} written`);
  const missing = grouped(gaps, ({ type }) => type).map(
    (group) => `${group.length} ${gapTitles[group[0]!.type]}`,
  );
  const known = parts.join(', ') || (gaps.length > 0 ? 'no change found' : 'nothing changes');
  const rest = gaps.length > 0 ? `; the plan is incomplete: ${missing.join(', ')}` : '';
  return `${counted(objects, 'object')}: ${known}${rest}`;
}

function effectOf({ action, restarts }: Change): keyof typeof effects {
  return restarts ? 'restart' : action;
}

/** One group for each effect and kind, the gravest first. Inventories are left out. */
function byEffect(changes: readonly Change[]): Change[][] {
  return Object.keys(effects).flatMap((effect) =>
    grouped(
      changes.filter((it) => !it.inventory && effectOf(it) === effect),
      ({ kind }) => kind,
    ),
  );
}

function grouped<T>(items: readonly T[], keyOf: (item: T) => string): T[][] {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return [...groups.values()];
}

function cut(items: string[], max: number, what: string): string[] {
  if (items.length <= max) return items;
  return [...items.slice(0, max), `... and ${items.length - max} more ${what}; --all shows them`];
}

function nameOf(object: ObjectName): string {
  return `${formatKey(object)}${object.cluster ? ` in cluster "${object.cluster}"` : ''}`;
}

function counted(count: number, noun: string): string {
  if (count === 1 || noun === 'Endpoints') return `${count} ${noun}`;
  return `${count} ${noun.replace(/(?<=[^aeiou])y$/, 'ie').replace(/(s|x|ch|sh)$/, '$1e')}s`;
}
