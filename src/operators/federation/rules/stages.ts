import {
  KubeloopError,
  matchesLabels,
  parseDuration,
  type LabelQuery,
  type ObjectMeta,
} from '../../../index.js';
import { kubeloopAnnotations } from '../api/names.js';
import { fieldsOf, listIn, selectorOf } from './annotations.js';
import { at } from './json.js';
import type { Member } from './placement.js';

interface StageTerms {
  readonly name: string;
  /** How long all its members must be healthy without a break, in milliseconds. */
  readonly soak: number;
  readonly needsApproval: boolean;
  readonly rollsBack: boolean;
}

interface StageRule extends StageTerms {
  readonly clusters: readonly string[];
  readonly selector: LabelQuery | undefined;
}

export interface Stage<M extends Member> extends StageTerms {
  readonly members: readonly M[];
  /** The names that it lists, and that no member has. */
  readonly unknown: readonly string[];
  /** The members that it lists by name. */
  readonly named: readonly string[];
}

/**
 * Each member is in the first stage that selects it. The last stage, `rest`, has the others, and is
 * the only one of an object without stages. Any stage may be empty.
 */
export function stagesOf<M extends Member>(
  metadata: ObjectMeta,
  members: readonly M[],
): Stage<M>[] {
  const rules = listIn(metadata, kubeloopAnnotations.stages, ruleOf);
  const gated = rules.filter(({ needsApproval }) => needsApproval).map(({ name }) => name);
  if (new Set(gated).size < gated.length)
    throw new KubeloopError(
      `annotation ${kubeloopAnnotations.stages}: stages with an approval need different names`,
    );
  const rollsBack = rules.at(-1)?.rollsBack ?? false;
  const rest = { name: 'rest', soak: 0, needsApproval: false, rollsBack, clusters: [] };
  const known = new Set(members.map(({ name }) => name));
  const stages = [...rules, rest].map(({ name, soak, needsApproval, rollsBack, clusters }) => ({
    name,
    soak,
    needsApproval,
    rollsBack,
    members: [] as M[],
    unknown: clusters.filter((it) => !known.has(it)),
    named: clusters.filter((it) => known.has(it)),
  }));
  for (const member of members) {
    const index = rules.findIndex(
      ({ clusters, selector }) =>
        clusters.includes(member.name) ||
        (selector !== undefined && matchesLabels(selector, member.labels)),
    );
    stages.at(index)!.members.push(member);
  }
  return stages;
}

/** The entry of the approvals annotation that lets one revision pass one stage. */
export function approvalOf(revision: string, stage: string): string {
  return `${revision}/${stage}`;
}

export function approvalsIn(metadata: ObjectMeta): string[] {
  return listIn(metadata, kubeloopAnnotations.approvals, (item) => {
    if (typeof item === 'string') return item;
    throw new KubeloopError('an approval is the text REVISION/STAGE');
  });
}

function ruleOf(item: unknown, index: number): StageRule {
  const {
    name,
    clusters,
    clusterSelector,
    soak = '0s',
    approval = false,
    onFailure = 'halt',
  } = fieldsOf(item, 'name', 'clusters', 'clusterSelector', 'soak', 'approval', 'onFailure');
  if ((clusters === undefined) === (clusterSelector === undefined))
    throw new KubeloopError('a stage has either clusters or a clusterSelector');
  const listed = clusters ?? [];
  const names = Array.isArray(listed) && listed.map((it: unknown) => at(it, 'name') ?? it);
  if (!names || !names.every((it) => typeof it === 'string'))
    throw new KubeloopError('clusters must be a list of names');
  if (typeof approval !== 'boolean') throw new KubeloopError('approval must be true or false');
  if (onFailure !== 'halt' && onFailure !== 'rollback')
    throw new KubeloopError('onFailure must be halt or rollback');
  const soakMs = typeof soak === 'string' ? parseDuration(soak) : -1;
  if (soakMs < 0) throw new KubeloopError('soak must be a duration, such as 10m');
  return {
    name: typeof name === 'string' ? name : String(index + 1),
    clusters: names,
    selector: clusterSelector === undefined ? undefined : selectorOf(clusterSelector),
    soak: soakMs,
    needsApproval: approval,
    rollsBack: onFailure === 'rollback',
  };
}
