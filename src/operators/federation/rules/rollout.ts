import { KubeloopError, matchesLabels, type LabelQuery, type ObjectMeta } from '../../../index.js';
import { kubeloopAnnotations } from '../api/names.js';
import { fieldsOf, listIn, selectorOf } from './annotations.js';
import { at } from './json.js';
import type { Member } from './placement.js';

interface Stage<M extends Member> {
  readonly name: string;
  readonly members: readonly M[];
}

interface StageRule {
  readonly name: string;
  readonly clusters: readonly unknown[];
  readonly selector: LabelQuery | undefined;
}

/** Each member is in the first stage that selects it, and the rest form the last. No stage is empty. */
export function stagesOf<M extends Member>(
  metadata: ObjectMeta,
  members: readonly M[],
): Stage<M>[] {
  const rules = listIn(metadata, kubeloopAnnotations.stages, ruleOf);
  const stages = [...rules, { name: 'rest' }].map(({ name }) => ({ name, members: [] as M[] }));
  for (const member of members) {
    const index = rules.findIndex(
      ({ clusters, selector }) =>
        clusters.includes(member.name) ||
        (selector !== undefined && matchesLabels(selector, member.labels)),
    );
    stages.at(index)!.members.push(member);
  }
  return stages.filter((stage) => stage.members.length > 0);
}

function ruleOf(item: unknown, index: number): StageRule {
  const { name, clusters, clusterSelector } = fieldsOf(item, 'name', 'clusters', 'clusterSelector');
  if ((clusters === undefined) === (clusterSelector === undefined))
    throw new KubeloopError('a stage has either clusters or a clusterSelector');
  const listed = clusters ?? [];
  const names = Array.isArray(listed) && listed.map((it: unknown) => at(it, 'name') ?? it);
  if (!names || names.some((it) => typeof it !== 'string'))
    throw new KubeloopError('clusters must be a list of names');
  return {
    name: typeof name === 'string' ? name : String(index + 1),
    clusters: names,
    selector: clusterSelector === undefined ? undefined : selectorOf(clusterSelector),
  };
}
