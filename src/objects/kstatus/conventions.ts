/*
 * The health of a kind that no rule knows, from the ways in which API groups commonly report it.
 *
 * Signs are read in three rounds, and within a round the worst one decides:
 *   1. Those about the whole object: its conditions, its parents' and listeners', its phase and flags.
 *   2. Unless a condition such as Ready sums the object up: errors, replicas and further phases.
 *   3. Only if nothing was found so far: the same signs deeper in the status.
 *
 * Failed ends a wait, so it is given only for words that mean failure. What is merely not well yet
 * is InProgress.
 */
import { field, isRecord, type Fields } from '../json.js';
import { conditionSigns, hasTrueSummary, readConditions } from './condition-signs.js';
import { textOf } from './declared-rule.js';
import {
  errorSigns,
  flagSigns,
  fractionSigns,
  isAside,
  phaseSign,
  phaseSigns,
  replicaSigns,
} from './field-signs.js';
import { outdated } from './generations.js';
import type { ComputeOptions } from './options.js';
import { asKstatus, failed, inProgress, type Verdict } from './result.js';
import type { Subject } from './subject.js';

/** The verdict of a true `Reconciling` or `Stalled` condition, which a controller sets for this purpose. */
export function explicitStatus(subject: Subject): Verdict | undefined {
  const given = subject.value('status.conditions');
  if (given !== undefined && typeof given !== 'object')
    subject.refuse('status.conditions is not a list');
  const signs = readConditions(given).flatMap((condition) => {
    const { type, status, reason, message } = condition;
    if (status !== 'True' || (type !== 'Reconciling' && type !== 'Stalled')) return [];
    return (
      outdated(subject, condition) ??
      asKstatus((type === 'Stalled' ? failed : inProgress)(reason, message))
    );
  });
  return worstOf(signs);
}

/** `undefined` if the object shows no sign of health. */
export function conventionalStatus(subject: Subject, options: ComputeOptions): Verdict | undefined {
  const status = subject.value('status');
  const isTask = isTaskKind(subject.kind, options);
  if (typeof status === 'string') return phaseSign(status, 'status', undefined, isTask);
  if (!isRecord(status)) return undefined;

  // What is scaled to zero is not meant to be available.
  const isIdle = subject.value('spec.replicas') === 0;
  const conditions = readConditions(status.conditions).filter(
    ({ type }) => !(isIdle && type === 'Available'),
  );
  const hasSummary = hasTrueSummary(conditions);
  const phases = phaseSigns(status, 'status', { which: 'main', isTask: isTask && !hasSummary });
  const isDone = /^(complete|succe)/i.test(
    subject.text('status.phase') || subject.text('status.state'),
  );
  const isSummarized = hasSummary || isDone;
  const signs = [
    ...conditionSigns(subject, conditions, { isSummarized }),
    ...attachmentSigns(subject, status),
    // A phase is as old as the Ready condition beside it.
    ...(conditions.some((it) => it.type === 'Ready' && outdated(subject, it)) ? [] : phases),
    ...flagSigns(status, 'status'),
  ];
  // Available commonly means that a minimum of the replicas is up, and Ready says nothing of their version.
  const onlyUpdated = conditions.some(({ type }) => type === 'Ready');
  if (!isDone) signs.push(...replicaSigns(subject, { onlyUpdated }));
  if (!isSummarized) {
    const others = phaseSigns(status, 'status', { which: 'other', isTask });
    signs.push(...errorSigns(status), ...fractionSigns(status, 'status'));
    // Beside a main phase, another is about a part, and counts only if that has failed.
    signs.push(...others.filter((it) => phases.length === 0 || it.status === 'Failed'));
  }
  return worstOf(signs) ?? worstOf(deepSigns(subject, status, 'status', isTask, maxDepth));
}

/** Of equally bad signs, the one that kstatus would name comes first, as people match on its words. */
function worstOf(signs: readonly Verdict[]): Verdict | undefined {
  const ordered = [...signs.filter(({ decidedBy }) => decidedBy === 'kstatus'), ...signs];
  const having = (status: string): Verdict | undefined =>
    ordered.find((it) => it.status === status);
  return having('Failed') ?? having('InProgress') ?? ordered[0];
}

/** A kind named like a Job is treated like one: while it runs, it is Current unless `waitForJobs`. */
function isTaskKind(kind: string, { waitForJobs = false }: ComputeOptions): boolean {
  if (/Cron|Schedule/.test(kind)) return false;
  return (
    /(Run|Backup|Restore|Snapshot|Workflow|Migration|Build)$/.test(kind) ||
    (waitForJobs && kind.endsWith('Job'))
  );
}

/** Lists with an entry for each thing that the object is attached to, or that it serves. */
const attachmentLists = ['parents', 'ancestors', 'listeners', 'ingress', 'bindings'];

function attachmentSigns(subject: Subject, status: Fields): Verdict[] {
  return attachmentLists.flatMap((list) => {
    const items = field(status, list);
    const entries = (Array.isArray(items) ? items : []).map((item: unknown, at) => {
      const ref = field(item, 'parentRef') ?? field(item, 'ancestorRef') ?? item;
      const name = textOf(field(ref, 'name'));
      const conditions = readConditions(field(item, 'conditions'));
      const isStale = conditions.some((it) => outdated(subject, it));
      return {
        name,
        conditions,
        isStale,
        place: `status.${list}[${at}]${name ? ` (${name})` : ''}`,
      };
    });
    // Controllers often leave the entry of a parent or a section that the spec no longer names.
    const renewed = new Set(entries.filter((it) => !it.isStale).map((it) => it.name));
    const refs = subject.value('spec.parentRefs');
    const named = Array.isArray(refs) && new Set(refs.map((ref) => field(ref, 'name')));
    const isLeftOver = (name: string | undefined): boolean =>
      list === 'parents' && renewed.size > 0 && (renewed.has(name) || (named && !named.has(name)));
    const signs = entries
      .filter(({ isStale, name }) => !(isStale && isLeftOver(name)))
      .flatMap(({ conditions, place }) => conditionSigns(subject, conditions, { place }));
    // No controller writes an entry for a parent that does not exist.
    const unanswered = (list === 'parents' && entries.length > 0 && named ? [...named] : [])
      .map(textOf)
      .filter((name) => !entries.some((it) => it.name === name))
      .map((name) => inProgress('Pending', `the parent ${name} has not answered`));
    return [...signs, ...unanswered];
  });
}

const maxDepth = 2;

/** Lists are not entered: they commonly hold past attempts, or other objects' states. */
function deepSigns(
  subject: Subject,
  fields: Fields,
  path: string,
  isTask: boolean,
  depth: number,
): Verdict[] {
  return Object.entries(fields).flatMap(([name, value]) => {
    if (!isRecord(value) || isAside(name) || name === 'conditions') return [];
    const place = `${path}.${name}`;
    const signs = [
      ...conditionSigns(subject, readConditions(value.conditions), { place }),
      ...phaseSigns(value, place, { which: 'main', isTask }),
      ...flagSigns(value, place),
      ...fractionSigns(value, place),
    ];
    return signs.length > 0 || depth === 1
      ? signs
      : deepSigns(subject, value, place, isTask, depth - 1);
  });
}
