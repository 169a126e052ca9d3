/*
 * How an edit of a target with `sync`, or of its templates, reaches its namespaces.
 *
 * `status.synced` holds the last revision that passed. When the present one differs, `status.rollout`
 * names a few canaries, which get it while the rest stay on the stored one and have their drift
 * repaired. Each canary reports its success there. When most have, the revision is stored as `synced`.
 * It need not be all, since a tenant can make its own objects fail or wait.
 *
 * What can go wrong: canaries that fail, or wait, hold the edit until it is mended, undone, or they
 * leave the target. With no `status.synced`, as after a restore without status, nothing is staged.
 */
import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { KubernetesObject } from '../../../index.js';
import type { Revision } from '../engine/kinds.js';
import { templateSteps, type Assignment } from '../engine/sources.js';
import type { NamespaceInitTarget } from './kinds.js';
import { failureIn, isDue, tenantOf } from './progress.js';

const canaryCount = 3;
/** A target must fit in etcd with its copy of the templates. */
const maxStoredBytes = 512 * 1024;

type Stage = Pick<NonNullable<NamespaceInitTarget['status']>, 'synced' | 'rollout'>;

function hashOf({ sources, templates }: Revision): string {
  const parts = sources.map(({ template, clone }) => [
    template && [template.name, templates[template.name]],
    clone && [clone.kind, clone.namespace, clone.name],
  ]);
  return createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 16);
}

function storedRevisionOf({ status }: NamespaceInitTarget): Revision | undefined {
  const { sources, templates = {} } = status?.synced ?? {};
  return sources && { sources, templates };
}

export const isCanary = (
  { status }: NamespaceInitTarget,
  { metadata }: KubernetesObject,
): boolean => status?.rollout?.canaries?.includes(metadata.name) ?? false;

/** Whether an edit may go on if it passes in this many of its canaries. */
export const isEnough = (count: number, canaries: readonly string[]): boolean =>
  canaries.length === 0 || 2 * count > canaries.length;

/** What the namespace gets now. A released one gets nothing while it waits on a revision that was too large to store. */
export function assignmentOf(
  target: NamespaceInitTarget,
  namespace: KubernetesObject,
  current: Revision,
): Assignment<NamespaceInitTarget> | undefined {
  if (!target.spec.sync) return { target, revision: current };
  const passed = target.status?.synced?.revision ?? hashOf(current);
  const waits = passed !== hashOf(current) && !isCanary(target, namespace);
  const stored = storedRevisionOf(target);
  if (waits && !stored && !isDue(target, namespace)) return undefined;
  const revision = (waits && stored) || current;
  const hash = hashOf(revision);
  return {
    target,
    revision,
    synced: { target: target.metadata.name, revision: hash, isTrial: hash !== passed },
  };
}

/** The target's next stage. `members` are the namespaces that it keeps in step. */
export function nextStage(
  target: NamespaceInitTarget,
  current: Revision,
  members: readonly KubernetesObject[],
): Stage {
  const { synced, rollout } = target.status ?? {};
  const revision = hashOf(current);
  if (synced?.revision === revision) return { synced };
  const staying = members.filter((it) => isCanary(target, it));
  const isChosen = rollout?.revision === revision && staying.length === rollout.canaries?.length;
  const chosen = isChosen || !synced ? staying : chooseCanaries(target, current, members, staying);
  const canaries = chosen.map(({ metadata }) => metadata.name);
  const passed = canaries.filter((name) => rollout?.passed?.[name] === revision);
  if (synced && !isEnough(passed.length, canaries))
    return { synced, rollout: { ...rollout, revision, canaries } };
  const { sources, templates } = current;
  const fits = Buffer.byteLength(JSON.stringify(templates)) <= maxStoredBytes;
  return { synced: fits ? { revision, sources, templates } : { revision } };
}

/**
 * Namespaces whose objects the edit changes, since others would prove nothing. One that fails already is
 * taken only if no other is, so that a tenant's own fault does not hold back everyone's edit.
 */
function chooseCanaries(
  target: NamespaceInitTarget,
  current: Revision,
  members: readonly KubernetesObject[],
  staying: readonly KubernetesObject[],
): KubernetesObject[] {
  const before = storedRevisionOf(target);
  const isAffected = (namespace: KubernetesObject): boolean =>
    !before || !isDeepStrictEqual(outputOf(before, namespace), outputOf(current, namespace));
  const chosen = staying.filter(isAffected);
  const others = members.filter((it) => !staying.includes(it));
  for (const isFailing of [false, true]) {
    if (isFailing && chosen.length > 0) break;
    for (const namespace of others) {
      if (chosen.length >= canaryCount) break;
      const fails = failureIn(namespace, target) !== undefined;
      if (fails === isFailing && isAffected(namespace)) chosen.push(namespace);
    }
  }
  return chosen;
}

function outputOf(revision: Revision, namespace: KubernetesObject): unknown[] {
  return revision.sources.map(({ template, clone }) => {
    if (!template) return clone;
    const steps = templateSteps(revision, template.name, tenantOf(namespace));
    return typeof steps === 'string' ? steps : steps.map(({ manifest }) => manifest);
  });
}
