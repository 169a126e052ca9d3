import type { ComputeOptions, Status, StatusResult } from '../../status.js';
import { keyOf } from '../shared.js';
import { reflectActuation } from './applier.js';
import { keepStored } from './keep-stored.js';
import { groupRef, idOf, membersOf, storedEntries, subgroupsOf } from './members.js';
import { observe, type Observation, type Reader } from './observe.js';
import type { MemberRef, ResourceGroup } from './resource.js';

/** What a group lists, as it is now. */
export interface Survey {
  readonly group: ResourceGroup;
  readonly members: readonly Observation[];
  readonly subgroups: readonly Observation[];
}

export async function survey(
  reader: Reader,
  group: ResourceGroup,
  options: ComputeOptions,
): Promise<Survey> {
  const members = membersOf(group);
  const refs = [...members, ...subgroupsOf(group)];
  const all = await observe(reader, refs, group.metadata.namespace, options);
  return {
    group,
    members: keepStored(group, all.slice(0, members.length), Date.now()),
    subgroups: all.slice(members.length),
  };
}

/** One line of a tree. Its children follow it, one level deeper. */
export interface Row extends MemberRef {
  readonly depth: number;
  readonly status: Status;
  readonly reason?: string;
  readonly message: string;
  readonly decidedBy?: StatusResult['decidedBy'];
  /** Whether its status only sums up that of other rows. */
  readonly summarizes?: boolean;
}

export interface Tree {
  readonly rows: readonly Row[];
  /** The first moment at which time alone changes a row. */
  readonly changesAt: number;
  /** Whether some row repeats a stored entry. */
  readonly hasKept: boolean;
}

export function rowOf(observation: Observation, depth: number): Row {
  const { ref, namespace, status, message, conditions, unreadable, decidedBy } = observation;
  const reason = unreadable ?? (conditions[0]?.reason || undefined);
  const { group, kind, name } = ref;
  return { group, kind, namespace, name, depth, status, reason, message, decidedBy };
}

export function firstChange(observations: readonly Observation[]): number {
  return observations.reduce(
    (first, { changesAt }) => Math.min(first, changesAt ?? first),
    Infinity,
  );
}

/** The status of several rows together. */
export function overallStatus(rows: readonly Pick<Row, 'status'>[]): Status {
  if (rows.some(({ status }) => status === 'Failed')) return 'Failed';
  return rows.every(({ status }) => status === 'Current') ? 'Current' : 'InProgress';
}

/** The rows that are not Current for a cause of their own. */
export function unready(rows: readonly Row[]): Row[] {
  return rows.filter(({ status, summarizes }) => status !== 'Current' && !summarizes);
}

/**
 * A group with its members and subgroups at any depth. Subgroups are judged by their members, not
 * by their stored status, which may be old or disabled.
 */
export async function surveyTree(
  reader: Reader,
  root: Survey,
  options: ComputeOptions,
): Promise<Tree> {
  const surveys = new Map<string, Survey>();
  for (let level = [root]; level.length > 0;) {
    for (const found of level) surveys.set(pathOf(found.group), found);
    const below = level.flatMap(({ subgroups }) =>
      subgroups.flatMap((it) => groupToExpand(it) ?? []),
    );
    const unseen = new Map(below.map((group) => [pathOf(group), group]));
    level = await Promise.all(
      [...unseen].flatMap(([key, group]) =>
        surveys.has(key) ? [] : survey(reader, group, options),
      ),
    );
  }
  const members = [...surveys.values()].flatMap((found) => found.members);
  const hasKept = members.some(({ kept }) => kept);
  return { rows: flatten(root, surveys), changesAt: firstChange(members), hasKept };
}

const pathOf = ({ metadata }: ResourceGroup): string => keyOf(metadata);

function groupToExpand({ group, status }: Observation): ResourceGroup | undefined {
  return status === 'Terminating' ? undefined : group;
}

interface Branch {
  readonly key: string;
  /** The index of its own row. */
  readonly at: number;
  readonly children: Pick<Row, 'status'>[];
  readonly subgroups: Iterator<Observation, undefined>;
}

const maxNamedInCycle = 10;

/** Lists each group's members once. It does not recurse, so deep nesting cannot overflow the stack. */
function flatten(root: Survey, surveys: ReadonlyMap<string, Survey>): Row[] {
  const rows: Row[] = [];
  const path: Branch[] = [];
  /** `open` while the group is on the path. */
  const verdicts = new Map<string, Status | 'open'>();
  const open = (found: Survey): void => {
    const { group, subgroups } = found;
    const depth = path.length;
    const children = memberRows(found, depth + 1);
    path.push({ key: pathOf(group), at: rows.length, children, subgroups: subgroups.values() });
    verdicts.set(pathOf(group), 'open');
    const ref = groupRef(group.metadata);
    rows.push({ ...ref, depth, status: 'Current', message: '', summarizes: true });
    for (const row of children) rows.push(row);
  };
  const close = ({ key, at, children }: Branch): void => {
    const status = overallStatus(children);
    const current = children.filter((child) => child.status === 'Current').length;
    rows[at] = { ...rows[at]!, status, message: `${current} of ${children.length} Current` };
    verdicts.set(key, status);
    path.at(-1)?.children.push({ status });
  };
  const leafOf = (subgroup: Observation, key: string | undefined): Row => {
    const row = rowOf(subgroup, path.length);
    const status = key === undefined ? undefined : verdicts.get(key);
    if (!status) return row;
    if (status !== 'open') {
      return {
        ...row,
        status,
        reason: undefined,
        decidedBy: undefined,
        message: 'Listed above',
        summarizes: true,
      };
    }
    const last = path.slice(-maxNamedInCycle).map((branch) => branch.key);
    const ring = last.includes(key!) ? last.slice(last.indexOf(key!)) : [key, '...', ...last];
    const message = `Subgroups form a cycle: ${[...ring, key].join(' -> ')}`;
    return { ...row, status: 'Failed', reason: 'SubgroupCycle', decidedBy: undefined, message };
  };

  open(root);
  for (let branch = path.at(-1); branch; branch = path.at(-1)) {
    const { value: subgroup } = branch.subgroups.next();
    const group = subgroup && groupToExpand(subgroup);
    if (!subgroup) close(path.pop()!);
    else if (group && !verdicts.has(pathOf(group))) open(surveys.get(pathOf(group))!);
    else {
      const row = leafOf(subgroup, group && pathOf(group));
      rows.push(row);
      branch.children.push(row);
    }
  }
  return rows;
}

function memberRows({ group, members }: Survey, depth: number): Row[] {
  const entries = storedEntries(group);
  return members.map((member) => {
    const row = rowOf(member, depth);
    const stored = entries.get(idOf(member.ref));
    const status = reflectActuation(member.status, stored);
    if (status === member.status) return row;
    const message = `The applier's actuation is ${stored?.actuation}`;
    return { ...row, status, reason: 'NotActuated', decidedBy: undefined, message };
  });
}
