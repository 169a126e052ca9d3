// The hub's reads and writes of Works.

import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { Secret } from '../../../api/core/v1.js';
import {
  isNotFound,
  type BaseContext,
  type Client,
  type ListOptions,
  type ObjectKey,
  type Resource,
} from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { Work, workLabels, type WorkSpec } from '../api/work.js';
import { copyOf } from '../rules/json.js';
import type { Setup } from '../rules/setup.js';
import { kindLabelOf, packed, unpacked, workNameOf, workNamespaceOf } from '../rules/work.js';

export type WorkScope = Pick<Setup, 'namespace'> & { readonly type: { readonly target: Resource } };

/** The `uses` or `watches` entry for the Works of one kind. */
export function worksUse({ type }: WorkScope) {
  const labels = { [workLabels.kind]: kindLabelOf(type.target) };
  return { kind: Work, clusters: 'hub', labels } as const;
}

/** The key of a copy, which has no namespace if its kind has none. */
export function copyKeyOf({ scope }: Resource, { namespace, name }: ObjectKey): ObjectKey {
  return scope === 'Namespaced' ? { namespace, name } : { name };
}

export function workKeyOf(scope: WorkScope, member: string, key: ObjectKey): Required<ObjectKey> {
  const { target } = scope.type;
  const name = workNameOf(target, copyKeyOf(target, key));
  return { namespace: workNamespaceOf(scope.namespace, member), name };
}

/** The Work for a copy in a pulled member, from the cache alone. */
export async function readWork(
  ctx: Pick<BaseContext, 'list'>,
  scope: WorkScope,
  member: string,
  key: ObjectKey,
): Promise<Work | undefined> {
  const { namespace, name } = workKeyOf(scope, member, key);
  const { labels } = worksUse(scope);
  return (await ctx.list(Work, { namespace, labels, fields: { 'metadata.name': name } }))[0];
}

/** Gives the Work this spec. Nothing is sent if it has it. */
export async function writeWork(
  ctx: BaseContext,
  key: Required<ObjectKey>,
  stored: Work | undefined,
  wanted: WorkSpec,
): Promise<Work> {
  const spec = copyOf(wanted);
  if (stored && isDeepStrictEqual(stored.spec, spec)) return stored;
  if (!stored) {
    const labels = {
      [workLabels.kind]: kindLabelOf(spec.target),
      [workLabels.namespace]: spec.target.namespace ?? '',
    };
    return ctx.create(Work, { metadata: { ...key, labels }, spec }, { owner: false });
  }
  if (hasManifestSecret(stored.spec) && !hasManifestSecret(spec))
    await ctx.live.delete(Secret, key);
  // With no precondition, since the agent may be writing the status.
  return ctx.patch(Work, key, [{ op: 'replace', path: '/spec', value: spec }]);
}

export async function deleteWork(hub: Pick<BaseContext, 'delete' | 'live'>, work: Work) {
  if (hasManifestSecret(work.spec)) await hub.live.delete(Secret, work.metadata);
  await hub.delete(Work, work);
}

/**
 * Suspends the Works that no controller looks after any more, so that their agent stops writing as the
 * hub has. Returns whether there were any.
 */
export async function suspendWorks(
  hub: Client,
  selection: ListOptions,
  where = (_spec: WorkSpec) => true,
): Promise<boolean> {
  const works = await hub.list(Work, selection);
  const active = works.filter(({ spec }) => !spec.paused && where(spec));
  for (const work of active) {
    await hub.patch(Work, work, { spec: { paused: true } }).catch((error: unknown) => {
      if (!isNotFound(error)) throw error;
    });
  }
  return active.length > 0;
}

function hasManifestSecret(spec: WorkSpec): boolean {
  return spec.order === 'Apply' && spec.manifestId !== undefined;
}

/** Stores a Secret's manifest in a Secret beside its Work, and returns the ID of that content. */
export async function storeManifest(
  hub: Client,
  key: Required<ObjectKey>,
  manifest: Manifest,
): Promise<string> {
  const stored = await hub.get(Secret, key);
  const known = manifestIn(stored);
  if (known && isDeepStrictEqual(known.manifest, copyOf(manifest))) return known.id;
  const id = randomUUID();
  const data = { manifest: packed({ id, manifest }) };
  await (stored ? hub.patch(Secret, key, { data }) : hub.create(Secret, { metadata: key, data }));
  return id;
}

export function manifestIn(secret: Secret | undefined) {
  return unpacked(secret?.data?.manifest) as { id: string; manifest: Manifest } | undefined;
}
