// A PropagatedVersion records hashes of the template and the overrides, and for each member the
// generation or resourceVersion that its copy had after the last write. That tells which members have
// been given the present change, and whether a copy that was never applied is still in sync.

import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { KubernetesObject, Resource } from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import type { VersionStatus } from '../api/core.js';
import { kubeloopAnnotations } from '../api/names.js';
import type { Hashes } from './hashes.js';
import { at, byText, contains } from './json.js';
import { contentOf } from './object-builder.js';

/** The version of a cluster that may hold a copy, and has not been given the present change. */
export const unknownVersion = '';

/**
 * KubeFed's name for a PropagatedVersion, and a fallback for when a kind of another group has taken
 * it.
 */
export function versionNames({ kind, group }: Resource, name: string): [string, string] {
  const usual = `${kind.toLowerCase()}-${name}`;
  const hash = createHash('sha256').update(`${group}/${kind}/${name}`).digest('hex').slice(0, 10);
  const unique = `${usual.slice(0, 242).replace(/[.-]+$/, '')}-${hash}`;
  return [usual.length > 253 ? unique : usual, unique];
}

/**
 * The version to record for a copy. Without extras it is in KubeFed's format. With them it has a
 * suffix, so KubeFed, which would build a different copy, finds it out of date.
 */
export function versionOf({ metadata }: KubernetesObject, extras: string): string {
  const version = metadata.generation
    ? `gen:${metadata.generation}`
    : `rv:${metadata.resourceVersion}`;
  return extras ? `${version}+${extras}` : version;
}

/** The stored versions by cluster. Those of an older template or overrides are unknown. */
export function storedVersions(
  stored: VersionStatus | undefined,
  { templateVersion, overridesVersion }: Hashes,
): Map<string, string> {
  const isCurrent =
    stored?.templateVersion === templateVersion && stored.overridesVersion === overridesVersion;
  return new Map(
    stored?.clusterVersions?.map((it) => [it.clusterName, isCurrent ? it.version : unknownVersion]),
  );
}

/** Whether the cluster was given the present change, even if its copy has drifted since. */
export function hasReceived(version: string | undefined, extras: string): boolean {
  return Boolean(version) && (version?.split('+')[1] ?? '') === extras;
}

/** Whether an inherited copy is certain to need no write. It has no apply on record that could tell. */
export function isAsRecorded(
  built: Manifest,
  live: KubernetesObject,
  stored: string | undefined,
  extras: string,
): boolean {
  const { metadata, ...stated } = contentOf(built);
  const { metadata: _metadata, ...present } = contentOf(live);
  // A generation does not move when labels or annotations do.
  if (stored === versionOf(live, extras))
    return !live.metadata.generation || contains(live.metadata, metadata);
  if (!contains(live.metadata, metadata)) return false;
  // The template may have stopped stating something since the copy was written.
  const annotations = live.metadata.annotations?.[kubeloopAnnotations.propagated]?.split(',') ?? [];
  return (
    isDeepStrictEqual([stated, built.metadata.labels], [present, live.metadata.labels]) &&
    annotations.every((name) => at(metadata, 'annotations', name) !== undefined)
  );
}

export function versionStatus(
  hashes: Hashes,
  versions: ReadonlyMap<string, string>,
): VersionStatus {
  const clusterVersions = [...versions]
    .sort(([a], [b]) => byText(a, b))
    .map(([clusterName, version]) => ({ clusterName, version }));
  return { ...hashes, ...(clusterVersions.length > 0 && { clusterVersions }) };
}
