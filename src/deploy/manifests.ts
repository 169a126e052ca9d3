import { toPlainJson, valueAt } from '../objects/json.js';
import type { Manifest } from '../objects/manifests.js';
import { isDnsLabel, isDnsSubdomain } from '../objects/names.js';
import type { Operator } from '../runtime/operator.js';
import { KubeloopError } from '../support/errors.js';
import { configurationsOf } from '../webhook/configuration.js';
import { webhookNames } from '../webhook/names.js';
import { operatorCrds, resourcesOf } from './crds.js';
import { certificateGrants, leaseGrants, reviewGrants, workGrants } from './permissions.js';
import { rbacOf, userRolesOf } from './rbac.js';
import {
  deploymentOf,
  disruptionBudgetOf,
  labelsOf,
  metricsServiceOf,
  webhookServiceOf,
  type Workload,
} from './workload.js';

export interface PlacementOptions {
  /** Default `<operator>-system`. */
  readonly namespace?: string;
  /** Include the Namespace itself. Default true, unless it is one of Kubernetes' own. */
  readonly createNamespace?: boolean;
  /** What `--watch-namespace` gives the operator. The roles follow it. */
  readonly watchNamespaces?: readonly string[];
}

export interface ManifestOptions extends PlacementOptions {
  readonly image: string;
  /** What the image's entry point needs before the flags, such as `['run', 'federation']`. */
  readonly command?: readonly string[];
  /** More flags for the operator, none of them among `fixedFlags`. */
  readonly args?: readonly string[];
  /** Default 1, or 2 with webhooks or sharding. */
  readonly replicas?: number;
  /** Replicas share the work, and elect no leader. */
  readonly shard?: boolean;
  /** Serve metrics over TLS, to callers whose token allows it. */
  readonly secureMetrics?: boolean;
  /** A TLS Secret that something else keeps, such as cert-manager. Default: self-issued. */
  readonly webhookCertSecret?: string;
}

export const nameAnchorType = 'kubeloop.dev/name-reference';

/** Options that cannot be used. */
export class ManifestOptionError extends KubeloopError {}

export function defaultNamespace({ name }: Operator): string {
  return `${name.slice(0, 56).replace(/-+$/, '')}-system`;
}

/** Everything that deploys an operator, in the order in which to apply it. */
export function manifestsOf(operator: Operator, options: ManifestOptions): Manifest[] {
  const workload = workloadOf(operator, options);
  const { name, namespace, certSecret } = workload;
  if (/^(admin|cluster-admin|edit|view)$/.test(name)) {
    throw new KubeloopError(
      `operator ${name}: its roles would replace Kubernetes' own ClusterRole "${name}"; rename the operator`,
    );
  }
  const grants = [
    ...workGrants(operator, 'hub', options.watchNamespaces),
    ...leaseGrants(namespace, workload.shard),
    ...(certSecret ? [] : certificateGrants(operator, namespace)),
    ...(workload.secureMetrics ? reviewGrants : []),
  ];
  const callsUs = (object: Manifest): boolean =>
    Boolean(object.webhooks ?? valueAt(object, ['spec', 'conversion']));
  const injected = (object: Manifest): Manifest => {
    if (!certSecret || !callsUs(object)) return object;
    const injection = { 'cert-manager.io/inject-ca-from': `${namespace}/${certSecret}` };
    const annotations = { ...object.metadata.annotations, ...injection };
    return { ...object, metadata: { ...object.metadata, annotations } };
  };
  const configurations = configurationsOf(operator, { namespace });
  return toPlainJson([
    ...namespaceOf(namespace, options),
    ...operatorCrds(operator, { namespace }).map(injected),
    ...labelled(name, [
      ...rbacOf({ name, namespace }, grants),
      ...userRolesOf(name, resourcesOf(operator)),
      ...(workload.webhooks ? [webhookServiceOf(workload)] : []),
      metricsServiceOf(workload),
      ...(configurations.length > 0 && !certSecret ? [nameAnchorOf(workload)] : []),
      ...(workload.replicas > 1 ? [disruptionBudgetOf(workload)] : []),
      deploymentOf(workload),
      // Last, since they could refuse the objects above while no Pod serves the webhooks.
      ...configurations.map(injected),
    ]),
  ]);
}

/** For each member cluster: an account with the rights that the operator needs there. */
export function memberManifestsOf(operator: Operator, options: PlacementOptions = {}): Manifest[] {
  const { name } = operator;
  const namespace = checkedNamespace(operator, options);
  // Its own name, so that a hub can also be a member.
  const account = { name: `${name}-member`, namespace };
  return toPlainJson([
    ...namespaceOf(namespace, options),
    ...labelled(name, rbacOf(account, workGrants(operator, 'members', options.watchNamespaces))),
  ]);
}

function workloadOf(operator: Operator, options: ManifestOptions): Workload {
  const { image, command = [], args = [], shard = false, secureMetrics = false } = options;
  const { webhookCertSecret: certSecret } = options;
  const webhooks = (operator.webhooks ?? []).length > 0;
  const { replicas = webhooks || shard ? 2 : 1 } = options;
  checkImage(image);
  demand(
    Number.isInteger(replicas) && replicas >= 0 && replicas < 2 ** 31,
    'replicas must be a whole number, such as 2',
  );
  if (certSecret !== undefined) {
    demand(isDnsSubdomain(certSecret), `${JSON.stringify(certSecret)} is not a name for a Secret`);
    demand(webhooks, `${operator.name} has no webhooks, so it needs no certificate`);
  }
  const namespace = checkedNamespace(operator, options);
  const { name } = operator;
  return {
    name,
    namespace,
    image,
    replicas,
    command,
    args,
    shard,
    secureMetrics,
    webhooks,
    certSecret,
  };
}

/**
 * The operator may patch its webhook configurations alone, by name. kustomize renames an item of
 * `resourceNames` only if it has renamed a Secret or the like of that name, so this empty one makes
 * the role follow a `namePrefix`. A Secret's type cannot change, so applying this never empties a user's own.
 */
function nameAnchorOf({ name, namespace }: Workload): Manifest {
  const metadata = { name: webhookNames(name).configuration, namespace };
  return { apiVersion: 'v1', kind: 'Secret', metadata, type: nameAnchorType };
}

export function checkImage(image: string | undefined): void {
  demand(/^[!-~]+$/.test(image ?? ''), 'the image must be like registry.example.com/greeter:1.0');
}

export function checkedNamespace(operator: Operator, options: PlacementOptions): string {
  const { namespace = defaultNamespace(operator) } = options;
  demand(
    isDnsLabel(namespace),
    `the namespace ${JSON.stringify(namespace)} must be at most 63 lower-case letters, digits and dashes`,
  );
  return namespace;
}

function demand(holds: boolean, cause: string): void {
  if (!holds) throw new ManifestOptionError(cause);
}

function namespaceOf(name: string, { createNamespace = true }: PlacementOptions): Manifest[] {
  const standard = /^(default|kube-(system|public|node-lease))$/.test(name);
  return createNamespace && !standard
    ? [{ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }]
    : [];
}

function labelled(name: string, objects: readonly Manifest[]): Manifest[] {
  return objects.map((object) => ({
    ...object,
    metadata: { ...object.metadata, labels: labelsOf(name) },
  }));
}
