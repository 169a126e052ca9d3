import { isQualifiedName } from '../objects/names.js';
import { isResource, type Resource } from '../objects/resource.js';
import type { KubernetesObject } from '../objects/types.js';
import { KubeloopError, messageOf } from '../support/errors.js';
import type { UseEntry } from './entries.js';
import { forEntryOf, kindEntryOf } from './kind-entry.js';
import type { Controller, ControllerOptions } from './types.js';

/**
 * Describes a controller: one function that makes the cluster match one object. It runs when an
 * operator that has it does, or through `ctx.start`. Invalid options throw here.
 *
 * @example
 * ```ts
 * import { defineController } from 'kubeloop';
 * import { ConfigMap, Namespace } from 'kubeloop/api/core/v1';
 *
 * export const welcome = defineController({
 *   name: 'welcome',
 *   for: Namespace,
 *   uses: [ConfigMap],
 *   async reconcile({ metadata: { name } }, ctx) {
 *     // This read runs the function again whenever the source appears, changes or goes.
 *     const source = await ctx.get(ConfigMap, { namespace: 'kube-system', name: 'welcome' });
 *     await ctx.apply(ConfigMap, { metadata: { namespace: name, name: 'hello' }, data: source?.data });
 *   },
 * });
 * ```
 */
export function defineController<
  T extends KubernetesObject,
  const Uses extends readonly unknown[] = [],
  const Watches extends readonly unknown[] = [],
  For = unknown,
  GivenUses = undefined,
  GivenWatches = undefined,
>(options: ControllerOptions<T, Uses, Watches, For, GivenUses, GivenWatches>): Controller<T> {
  const controller = { ...options } as Controller<T>;
  const problem = problemOf(controller);
  if (problem) throw new KubeloopError(`defineController(${options.name ?? ''}): ${problem}`);
  return Object.freeze(controller);
}

function problemOf(controller: Controller): string | undefined {
  const {
    name,
    uses = [],
    watches = [],
    finalizer,
    concurrency = 1,
    fieldManager = 'x',
  } = controller;
  const isName = (text: unknown): boolean =>
    typeof text === 'string' && /^[!-~]{1,253}$/.test(text);
  if (!isName(name)) return 'name must be a word such as "greeting"';
  const { formerNames = [] } = controller;
  if (
    !Array.isArray(formerNames) ||
    !formerNames.every(isName) ||
    new Set([name, ...formerNames]).size <= formerNames.length
  )
    return 'formerNames must be an array of earlier names, each different from the others and from name';
  if (typeof controller.reconcile !== 'function') return 'reconcile must be a function';
  if (!Number.isInteger(concurrency) || concurrency < 1) return 'concurrency must be 1 or more';
  const { timeout, resync, debounce, backoff } = controller;
  const durations = {
    timeout,
    resync,
    debounce,
    'backoff.first': backoff?.first,
    'backoff.max': backoff?.max,
  };
  for (const [option, ms] of Object.entries(durations)) {
    if (ms === undefined || (Number.isFinite(ms) && ms > 0)) continue;
    return `${option} must be a number of milliseconds above 0`;
  }
  const { qps, burst } = controller.rateLimit ?? { qps: 1, burst: 1 };
  if (!(Number.isFinite(qps) && qps > 0 && burst >= 1))
    return 'rateLimit must be {qps, burst}, with a qps above 0 and a burst of 1 or more';
  if (fieldManager.length < 1 || fieldManager.length > 110) {
    return 'fieldManager must have 1 to 110 characters';
  }
  if (finalizer && !(finalizer.name?.includes('/') && isQualifiedName(finalizer.name))) {
    return 'finalizer.name must have a domain, such as "example.com/cleanup"';
  }
  if (finalizer && typeof finalizer.cleanup !== 'function')
    return 'finalizer.cleanup must be a function';
  if (uses !== 'dynamic' && !Array.isArray(uses))
    return 'uses must be an array of kinds, or "dynamic"';
  if (!Array.isArray(watches) || watches.some((entry) => typeof entry?.keys !== 'function')) {
    return 'watches must be an array of {kind, keys(object)}';
  }
  return (
    [
      entryProblem('for', controller.for),
      ...(uses === 'dynamic' ? [] : uses).map((entry, at) => entryProblem(`uses[${at}]`, entry)),
      ...watches.map((entry, at) => entryProblem(`watches[${at}]`, entry)),
    ].find(Boolean) ?? conditionsProblem(controller)
  );
}

function conditionsProblem(controller: Controller): string | undefined {
  if (controller.conditions === undefined) return undefined;
  if (controller.conditions !== 'standard') return 'conditions must be "standard", or left out';
  const { kind, readOnly } = forEntryOf(controller);
  if (readOnly) return 'conditions are written to the object, so for cannot be readOnly';
  if (kind.builtIn)
    return `the conditions of a ${kind.kind} belong to Kubernetes; leave conditions out`;
  if (kind.subresources?.includes('status') === false)
    return `conditions need a status, which ${kind.kind} does not have`;
  return undefined;
}

function subresourcesProblem(path: string, { kind, subresources }: UseEntry): string | undefined {
  if (subresources === undefined) return undefined;
  if (!path.startsWith('uses') || kind === 'dynamic')
    return `${path}.subresources works only in an entry of uses that names its kind`;
  if (!Array.isArray(subresources) || subresources.some((name) => !/^[a-z]+$/.test(name)))
    return `${path}.subresources must be an array of names, such as ['status']`;
  const known = kind.builtIn ? kind.subresources : undefined;
  const unknown = known && subresources.find((name) => !known.includes(name));
  if (!unknown) return undefined;
  return `${path}: a ${kind.kind} has no subresource "${unknown}"; it has ${known.join(', ') || 'none'}`;
}

export function entryProblem(path: string, entry: Resource | UseEntry): string | undefined {
  if (isResource(entry)) return undefined;
  const inUses = path.startsWith('uses');
  if (!isResource(entry?.kind) && !(inUses && entry?.kind === 'dynamic')) {
    return `${path} is not a kind; pass one from kubeloop/api or defineResource`;
  }
  const { namespaces, clusters = 'all', cache = 'full', wakeOn = [] } = entry;
  if (namespaces && (!Array.isArray(namespaces) || !namespaces.length || namespaces.includes(''))) {
    return `${path}.namespaces must list at least one namespace; leave it out for all`;
  }
  if (!['hub', 'members', 'all'].includes(clusters))
    return `${path}.clusters must be "hub", "members" or "all"`;
  if (!['full', 'metadata'].includes(cache)) return `${path}.cache must be "full" or "metadata"`;
  if (!(Number.isFinite(entry.syncTimeout ?? 0) && (entry.syncTimeout ?? 0) >= 0))
    return `${path}.syncTimeout must be a number of milliseconds`;
  const aspects = typeof wakeOn === 'function' ? [] : [wakeOn].flat();
  if (aspects.some((aspect) => !['generation', 'labels', 'annotations'].includes(aspect))) {
    return `${path}.wakeOn must be "generation", "labels", "annotations", a list of them, or a function`;
  }
  if ('transform' in entry && (!inUses || cache === 'metadata')) {
    return `${path}.transform works in uses only, and not with cache: "metadata"`;
  }
  try {
    kindEntryOf(entry, 'all');
    return subresourcesProblem(path, entry);
  } catch (error) {
    return `${path}: ${messageOf(error)}`;
  }
}
