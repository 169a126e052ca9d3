import { isDnsLabel, isDnsSubdomain } from '../objects/names.js';
import { isResource, sameKind } from '../objects/resource.js';
import { parseLabels } from '../objects/selectors.js';
import type { KubernetesObject } from '../objects/types.js';
import type { Webhook } from '../runtime/operator.js';
import { KubeloopError } from '../support/errors.js';
import type {
  AdmissionOptions,
  AdmissionWebhook,
  ConversionWebhook,
  ConversionWebhookOptions,
  MutatingWebhookOptions,
  Spoke,
  ValidatingWebhookOptions,
} from './types.js';

const serve: Webhook['serve'] = async (operator, host) =>
  (await import('./server.js')).serveWebhooks(operator, host);

/**
 * A webhook that allows a request by returning, and denies it by throwing. List it in an operator's
 * `webhooks`.
 *
 * @example
 * ```ts
 * import { Deployment } from 'kubeloop/api/apps/v1';
 * import { defineValidatingWebhook } from 'kubeloop/webhook';
 *
 * export const needsOwner = defineValidatingWebhook({
 *   for: Deployment,
 *   validate({ metadata }) {
 *     if (!metadata.labels?.owner) throw new Error('set the label "owner"');
 *   },
 * });
 * ```
 */
export function defineValidatingWebhook<T extends KubernetesObject>(
  options: ValidatingWebhookOptions<T>,
): Webhook {
  return admissionWebhook('validating', options);
}

/**
 * A webhook that edits objects before they are stored. List it in an operator's `webhooks`.
 *
 * @example
 * ```ts
 * import { Deployment } from 'kubeloop/api/apps/v1';
 * import { defineMutatingWebhook } from 'kubeloop/webhook';
 *
 * export const recordsCreator = defineMutatingWebhook({
 *   for: Deployment,
 *   operations: ['CREATE'],
 *   mutate({ metadata }, ctx) {
 *     metadata.annotations = { ...metadata.annotations, 'example.com/creator': ctx.user.username };
 *   },
 * });
 * ```
 */
export function defineMutatingWebhook<T extends KubernetesObject>(
  options: MutatingWebhookOptions<T>,
): Webhook {
  return admissionWebhook('mutating', options);
}

/**
 * A webhook that converts between the versions of a kind, through one hub version. List it in an
 * operator's `webhooks`.
 *
 * @example
 * ```ts
 * import { defineResource } from 'kubeloop';
 * import { defineConversionWebhook } from 'kubeloop/webhook';
 * import { z } from 'zod';
 *
 * const names = { group: 'example.com', kind: 'Pool', plural: 'pools', scope: 'Cluster' } as const;
 * const V1 = defineResource({ ...names, version: 'v1', spec: z.object({ size: z.int() }) });
 * const V2 = defineResource({
 *   ...names,
 *   version: 'v2',
 *   storage: true,
 *   spec: z.object({ replicas: z.int() }),
 * });
 *
 * export const convertsPools = defineConversionWebhook({
 *   hub: V2,
 *   spokes: [
 *     {
 *       kind: V1,
 *       toHub: ({ spec }) => ({ spec: { replicas: spec.size } }),
 *       fromHub: ({ spec }) => ({ spec: { size: spec.replicas } }),
 *     },
 *   ],
 * });
 * ```
 */
export function defineConversionWebhook<
  Hub extends KubernetesObject,
  const Spokes extends readonly unknown[],
>(options: ConversionWebhookOptions<Hub, Spokes>): Webhook {
  const { hub, path = '/convert' } = options;
  const spokes = options.spokes as readonly Spoke[];
  const demand = demands('defineConversionWebhook', hub);
  demand(isResource(hub), 'hub must be a descriptor, such as one from defineResource');
  demand(Array.isArray(spokes) && spokes.length > 0, 'spokes must list the other versions');
  const versions = new Set([hub.version]);
  for (const spoke of spokes) {
    const { kind } = spoke;
    demand(isResource(kind) && sameKind(kind, hub), "a spoke's kind must be a version of the hub");
    demand(!versions.has(kind.version), `${kind.version} is given twice`);
    demand(
      typeof spoke.toHub === 'function' && typeof spoke.fromHub === 'function',
      `the spoke ${kind.version} needs the functions toHub and fromHub`,
    );
    versions.add(kind.version);
  }
  demand(isPath(path), pathRule);
  const kinds = [hub, ...spokes.map(({ kind }) => kind)];
  const webhook: ConversionWebhook = { type: 'conversion', path, kinds, hub, spokes, serve };
  return Object.freeze(webhook);
}

const variants = {
  validating: {
    definer: 'defineValidatingWebhook',
    handler: 'validate',
    operations: ['CREATE', 'UPDATE', 'DELETE', 'CONNECT'],
  },
  mutating: {
    definer: 'defineMutatingWebhook',
    handler: 'mutate',
    operations: ['CREATE', 'UPDATE'],
  },
};

function admissionWebhook<T extends KubernetesObject>(
  type: AdmissionWebhook['type'],
  options: AdmissionOptions<T>,
): AdmissionWebhook {
  const { definer, handler, operations: known } = variants[type];
  const { for: kind, operations = ['CREATE', 'UPDATE'], timeout = 10_000, namespaces } = options;
  const admit = Reflect.get(options, handler) as AdmissionWebhook['admit'];
  const demand = demands(definer, kind);
  demand(isResource(kind), 'for must be a descriptor, such as one from defineResource');
  demand(typeof admit === 'function', `${handler} must be a function`);
  demand(
    isListOf(operations, (one) => known.includes(one)),
    `operations must list some of ${known.join(', ')}`,
  );
  demand(timeout >= 1000 && timeout <= 30_000, 'timeout must be from 1000 to 30000 milliseconds');
  demand(!namespaces || isListOf(namespaces, isDnsLabel), 'namespaces must list one or more names');
  demand(
    ['Fail', 'Ignore'].includes(options.failurePolicy ?? 'Fail'),
    'failurePolicy must be Fail or Ignore',
  );
  for (const labels of [options.labels, options.namespaceLabels]) {
    const ordered = parseLabels(labels).some(({ operator }) => ['Gt', 'Lt'].includes(operator));
    demand(!ordered, "a webhook's selector cannot use < or >");
  }
  const standard = [`/${handler}`, kind.group.replaceAll('.', '-'), kind.version, kind.kind];
  const { path = standard.join('-').toLowerCase() } = options;
  demand(isPath(path), pathRule);
  return Object.freeze({
    ...options,
    type,
    path,
    kinds: [kind],
    operations,
    timeout,
    admit: admit.bind(options),
    serve,
  });
}

function demands(definer: string, kind: unknown): (holds: boolean, cause: string) => void {
  return (holds, cause) => {
    if (!holds)
      throw new KubeloopError(`${definer}(${isResource(kind) ? kind.kind : ''}): ${cause}`);
  };
}

function isListOf(values: readonly string[], valid: (value: string) => boolean): boolean {
  return Array.isArray(values) && values.length > 0 && values.every(valid);
}

// The API server's rule for the path of a Service reference.
const pathRule = 'path must be like /validate-pods: lower-case letters, digits, dashes and dots';

function isPath(path: string): boolean {
  return (
    typeof path === 'string' && path[0] === '/' && path.slice(1).split('/').every(isDnsSubdomain)
  );
}
