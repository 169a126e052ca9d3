import { PersistentVolume, PersistentVolumeClaim, Pod } from '../../../api/core/v1.js';
import { StorageClass } from '../../../api/storage/v1.js';
import {
  defineController,
  KubeloopError,
  type Controller,
  type KubernetesObject,
} from '../../../index.js';
import { ReferenceGrant } from '../kinds.js';
import { cleanUp } from './clean-up.js';
import { claimIndexes } from './former-claims.js';
import { Population, volumeIndexes } from './population.js';
import { namesOf, podLabel } from './names.js';
import { operation } from './operation.js';
import type { PopulatorOptions } from './options.js';
import { populate } from './populate.js';
import { refersTo, wasBound } from './rules.js';

/**
 * A controller that fills the volume of each claim whose `dataSourceRef` is of the source's kind.
 *
 * @example
 * ```ts
 * import { defineResource } from 'kubeloop';
 * import { definePopulator } from 'kubeloop/populator';
 *
 * const GitSource = defineResource({
 *   group: 'example.com',
 *   version: 'v1',
 *   kind: 'GitSource',
 *   plural: 'gitsources',
 *   scope: 'Namespaced',
 * });
 *
 * export const populator = definePopulator({
 *   source: GitSource,
 *   pod: ({ source, path }) => ({
 *     image: 'alpine/git',
 *     args: ['clone', '--', String(source.spec?.url), `${path}/repository`],
 *   }),
 * });
 * ```
 */
export function definePopulator<Source extends KubernetesObject>(
  options: PopulatorOptions<Source>,
): Controller<PersistentVolumeClaim> {
  const { source, namespace } = options;
  const problem = problemOf(options);
  if (problem) throw new KubeloopError(`definePopulator(${source?.kind ?? ''}): ${problem}`);
  const names = namesOf(options.prefix ?? source.group);
  const populator = { options, names };
  // Pods that lib-volume-populator made have no label, but are always in the working namespace.
  const scope = namespace === undefined ? undefined : { namespaces: [namespace] };
  const indexes = claimIndexes(names);
  const uses: NonNullable<PopulatorOptions<Source>['uses']> = [
    { kind: source, readOnly: true },
    { kind: StorageClass, readOnly: true },
    { kind: PersistentVolume, indexes: volumeIndexes },
    { kind: PersistentVolumeClaim, indexes, ...scope },
    ...(options.pod
      ? [{ kind: Pod, indexes, ...(scope ?? { labels: { [podLabel]: 'true' } }) }]
      : []),
    ...(options.crossNamespace ? [{ kind: ReferenceGrant, readOnly: true }] : []),
    ...(options.uses ?? []),
  ];
  return defineController({
    name: options.name ?? source.kind.toLowerCase(),
    for: { kind: PersistentVolumeClaim, where: (claim) => refersTo(claim, source) },
    uses,
    fairness: 'namespace',
    finalizer: {
      name: names.finalizer,
      needed: (claim) => !wasBound(claim),
      cleanup: (claim, ctx) => cleanUp(new Population(populator, claim, ctx)),
    },
    reconcile: (claim, ctx) => populate(new Population(populator, claim, ctx)),
    gone: (_key, ctx) => ctx.state(operation).record('cancelled'),
  });
}

function problemOf(options: PopulatorOptions<KubernetesObject>): string | undefined {
  const { source, provider, namespace, retry = {}, mountPath, devicePath } = options;
  if (!source?.plural || !source.group)
    return 'source must be a kind from defineResource, with a group';
  if ((options.pod === undefined) === (provider === undefined))
    return 'give either pod or provider';
  if (provider && typeof provider.populate !== 'function')
    return 'provider.populate must be a function';
  if (!provider && typeof options.pod !== 'function')
    return 'pod must be a function, such as () => ({image, args})';
  if (namespace !== undefined && !/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(namespace))
    return `${JSON.stringify(namespace)} is not the name of a namespace`;
  if ([mountPath, devicePath].some((path) => path !== undefined && !path.startsWith('/')))
    return 'mountPath and devicePath must be absolute';
  const delays = [retry.first, retry.max, provider?.pollInterval];
  if (delays.some((ms) => ms !== undefined && !(ms > 0 && ms < 1e12)))
    return 'retry.first, retry.max and pollInterval must be milliseconds above 0';
  return undefined;
}
