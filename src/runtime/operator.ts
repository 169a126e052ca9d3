import type { Client } from '../client/types.js';
import type { ForEntry } from '../definition/entries.js';
import { flagSchemasOf, type FlagsSchema, type HasFlags } from '../definition/flags.js';
import { forEntryOf } from '../definition/kind-entry.js';
import type { MemberView } from '../definition/member-view.js';
import type { ClusterProvider } from '../definition/provider.js';
import type { BaseContext, Controller } from '../definition/types.js';
import { jsonEqual } from '../objects/json.js';
import { isDnsLabel } from '../objects/names.js';
import { sameKind, type Resource } from '../objects/resource.js';
import type { KubernetesObject, PolicyRule } from '../objects/types.js';
import { KubeloopError } from '../support/errors.js';
import type { SecretRedactor } from '../objects/secret-redactor.js';
import type { Logger } from '../support/log.js';
import type { Metrics } from '../support/metrics.js';

/** What to run. Plain data, so that CRDs, RBAC and manifests can be derived from it. */
export interface Operator<Flags = object> {
  /** A DNS label. It names the field managers, the Lease and the deployed objects. */
  readonly name: string;
  /** Earlier names, whose finalizers, children and fields its controllers take over. */
  readonly formerNames?: readonly string[];
  readonly controllers: readonly Controller[];
  readonly webhooks?: readonly Webhook[];
  /** Where member clusters come from. */
  readonly clusters?: ClusterProvider | readonly ClusterProvider[];
  /** RBAC beyond what is derived: for `uses: 'dynamic'` and `ctx.live`. */
  readonly rules?: readonly PolicyRule[];
  /** More kinds or versions to print CRDs for. */
  readonly resources?: readonly Resource[];
  /** Its settings, such as `z.object({maxKeys: z.int()})` for `--max-keys`. Read them with `ctx.flags`. */
  readonly flags?: FlagsSchema<Flags>;
  /** Kinds whose objects the inspector shows member by member. */
  readonly memberViews?: readonly MemberView[];
  /** More checks for `/healthz` and `/readyz`, by name. */
  readonly probes?: {
    readonly liveness?: Readonly<Record<string, Probe>>;
    readonly readiness?: Readonly<Record<string, Probe>>;
  };
}

/** Passes by returning, and fails by throwing its reason. `state` gives the values of scope `operator`. */
export type Probe = (ctx: Pick<BaseContext, 'flags' | 'state'>) => void | Promise<void>;

const builtInProbes = { liveness: ['ping'], readiness: ['api-server', 'caches', 'webhooks'] };

/** A webhook from `kubeloop/webhook`. */
export interface Webhook {
  readonly type: 'validating' | 'mutating' | 'conversion';
  readonly path: string;
  /** The kind that it admits, or every version that it converts. */
  readonly kinds: readonly Resource[];
  /** @internal Starts the server for all of an operator's webhooks. Only operators that have one load it. */
  serve(this: void, operator: Operator, host: WebhookHost): Promise<WebhookServer>;
}

export interface WebhookOptions {
  /** Where to listen, such as `:9443`. */
  readonly address: string;
  /** A folder with `tls.crt` and `tls.key`, reloaded as they change. Default: self-issued. */
  readonly certDir?: string;
  /** The namespace of the Service and of the Secret for self-issued certificates. Default: the operator's. */
  readonly namespace?: string;
  /** More names or IP addresses for a self-issued certificate. */
  readonly hosts?: readonly string[];
}

/** What the webhook server needs from the runtime. */
export interface WebhookHost {
  readonly options: WebhookOptions;
  readonly client: Client;
  /** The namespace that the operator runs in. */
  readonly namespace: string;
  readonly log: Logger;
  readonly metrics: Metrics;
  readonly redactor: SecretRedactor;
  readonly flags: HasFlags['flags'];
}

export interface WebhookServer {
  /** Why it cannot answer yet, or `undefined` when it can. */
  problem(): string | undefined;
  /** Finishes the requests in flight, until the signal aborts. */
  close(signal: AbortSignal): Promise<void>;
}

/**
 * Checks and freezes the description of an operator. It starts nothing: pass the result to `run`,
 * or make it the default export of the file that the `kubeloop` command is given.
 *
 * @example
 * ```ts
 * import { defineController, defineOperator } from 'kubeloop';
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 *
 * const counter = defineController({
 *   name: 'counter',
 *   for: ConfigMap,
 *   reconcile: ({ data = {} }, ctx) => ctx.log.info({ keys: Object.keys(data).length }, 'counted'),
 * });
 *
 * export default defineOperator({ name: 'inventory', controllers: [counter] });
 * ```
 */
export function defineOperator<Flags extends object = object>(
  operator: Operator<Flags>,
): Operator<Flags> {
  const { name, controllers } = operator;
  const refuse = (cause: string): never => {
    throw new KubeloopError(`defineOperator(${name ?? ''}): ${cause}`);
  };
  if (typeof name !== 'string' || !isDnsLabel(name)) {
    refuse('name must be at most 63 lower-case letters, digits and dashes, such as "greeter"');
  }
  const { formerNames = [] } = operator;
  if (
    !Array.isArray(formerNames) ||
    !formerNames.every((it) => typeof it === 'string' && isDnsLabel(it)) ||
    formerNames.includes(name)
  )
    refuse('formerNames must be an array of earlier names of the operator');
  if (!Array.isArray(controllers)) refuse('controllers must be an array');
  const names = new Set<string>();
  for (const controller of controllers) {
    if (typeof controller?.reconcile !== 'function') {
      refuse('each of controllers must come from defineController');
    }
    for (const it of [controller.name, ...(controller.formerNames ?? [])]) {
      // With one name, each would prune the other's children.
      if (names.has(it)) refuse(`two controllers are named "${it}", by name or in formerNames`);
      names.add(it);
    }
  }
  const keepers = controllers
    .filter(({ conditions }) => conditions)
    .map((it) => ({ name: it.name, ...forEntryOf(it) }));
  for (const [at, first] of keepers.entries()) {
    const second = keepers.slice(at + 1).find((it) => surelyOverlap(first, it));
    if (second)
      refuse(
        `controllers "${first.name}" and "${second.name}" would overwrite each other's conditions on a ${first.kind.kind}; set conditions on one of them`,
      );
  }
  if (providersOf(operator).some((provider) => typeof provider?.clusters !== 'function')) {
    refuse('clusters must be a provider from kubeloop/clusters, or a list of them');
  }
  const { memberViews = [] } = operator;
  if (
    !Array.isArray(memberViews) ||
    memberViews.some((it) => !it?.kind || typeof it.members !== 'function')
  )
    refuse('memberViews must be an array of {kind, members}');
  flagSchemasOf(operator);
  for (const [type, checks] of Object.entries(operator.probes ?? {})) {
    if (!Object.hasOwn(builtInProbes, type))
      refuse(`probes has "${type}"; put each check under liveness or readiness`);
    for (const [name, check] of Object.entries(checks ?? {})) {
      if (typeof check !== 'function') refuse(`probes.${type}.${name} must be a function`);
      if (builtInProbes[type as keyof typeof builtInProbes].includes(name))
        refuse(`probes.${type}.${name} would replace the runtime's own check; rename it`);
    }
  }
  return Object.freeze({ ...operator });
}

/** Whether two entries of `for` have objects in common: one selects all of a kind, or both select alike. */
function surelyOverlap(a: ForEntry<KubernetesObject>, b: ForEntry<KubernetesObject>): boolean {
  const selectionOf = ({ namespaces, labels, fields, where }: typeof a): unknown[] => [
    namespaces,
    labels,
    fields,
    where,
  ];
  const selections = [selectionOf(a), selectionOf(b)];
  const clusters = new Set([a.clusters ?? 'hub', b.clusters ?? 'hub']);
  return (
    sameKind(a.kind, b.kind) &&
    (clusters.size === 1 || clusters.has('all')) &&
    (selections.some((it) => it.every((part) => part === undefined)) ||
      jsonEqual(selections[0], selections[1]))
  );
}

export function providersOf({ clusters = [] }: Operator): readonly ClusterProvider[] {
  return [clusters].flat();
}
