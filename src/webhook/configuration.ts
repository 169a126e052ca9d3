import {
  MutatingWebhookConfiguration,
  ValidatingWebhookConfiguration,
} from '../api/admissionregistration/v1.js';
import type { Fields } from '../objects/json.js';
import type { Manifest } from '../objects/manifests.js';
import { shortHash } from '../objects/names.js';
import { formatGroupKind, type Resource } from '../objects/resource.js';
import { parseLabels, type LabelRequirement, type LabelSelector } from '../objects/selectors.js';
import type { Operator } from '../runtime/operator.js';
import { KubeloopError } from '../support/errors.js';
import { webhookNames } from './names.js';
import { webhooksOf } from './registry.js';
import type { AdmissionWebhook } from './types.js';

/** How the API server reaches an operator's webhooks. */
export interface WebhookAddress {
  /** The namespace that the operator runs in. */
  readonly namespace: string;
  /** Such as `https://127.0.0.1:9443`. Default: the operator's Service. */
  readonly url?: string;
  /** Base64 of PEM. Default: injected later. */
  readonly caBundle?: string;
}

export const configurationKinds = {
  mutating: MutatingWebhookConfiguration,
  validating: ValidatingWebhookConfiguration,
};

/** The configurations that register an operator's admission webhooks. */
export function configurationsOf(operator: Operator, address: WebhookAddress): Manifest[] {
  const { admission } = webhooksOf(operator);
  return Object.entries(configurationKinds).flatMap(([type, { apiVersion, kind }]) => {
    const webhooks = admission
      .filter((webhook) => webhook.type === type)
      .map((webhook) => registrationOf(webhook, operator.name, address));
    const metadata = { name: webhookNames(operator.name).configuration };
    return webhooks.length > 0 ? [{ apiVersion, kind, metadata, webhooks }] : [];
  });
}

/** The `spec.conversion` of a CRD. */
export function conversionOf(operator: string, path: string, address: WebhookAddress): Fields {
  const clientConfig = clientConfigOf(operator, path, address);
  return { strategy: 'Webhook', webhook: { clientConfig, conversionReviewVersions: ['v1'] } };
}

function clientConfigOf(operator: string, path: string, address: WebhookAddress): Fields {
  const { namespace, url, caBundle } = address;
  if (url) return { url: url + path, caBundle };
  return {
    service: { namespace, name: webhookNames(operator).service, path, port: 443 },
    caBundle,
  };
}

function registrationOf(
  webhook: AdmissionWebhook,
  operator: string,
  address: WebhookAddress,
): Fields {
  const { for: kind, path, subresources = [] } = webhook;
  const matchConditions = [...(webhook.matchConditions ?? [])];
  // The operator must be able to put its authority into its own CRDs before it can be called.
  if (formatGroupKind(kind) === 'CustomResourceDefinition.apiextensions.k8s.io') {
    const account = `system:serviceaccount:${address.namespace}:${operator}`;
    const expression = `request.userInfo.username != '${account}'`;
    matchConditions.push({ name: 'not-the-operator', expression });
  }
  return {
    name: `${labelOf(path)}.${operator}.kubeloop`,
    clientConfig: clientConfigOf(operator, path, address),
    rules: [
      {
        apiGroups: [kind.group],
        apiVersions: [kind.version],
        resources: [kind.plural, ...subresources.map((name) => `${kind.plural}/${name}`)],
        operations: webhook.operations,
        scope: kind.scope,
      },
    ],
    namespaceSelector: selectorOf([
      ...parseLabels(webhook.namespaceLabels),
      ...namespaceRequirements(webhook, address.namespace),
    ]),
    objectSelector: selectorOf(parseLabels(webhook.labels)),
    matchConditions: matchConditions.length > 0 ? matchConditions : undefined,
    failurePolicy: webhook.failurePolicy ?? 'Fail',
    reinvocationPolicy: webhook.reinvocationPolicy,
    timeoutSeconds: Math.ceil(webhook.timeout / 1000),
    // Handlers may have side effects, and get `ctx.dryRun` to skip them. `None` would promise that
    // they have none.
    sideEffects: 'NoneOnDryRun',
    admissionReviewVersions: ['v1'],
  };
}

/** A DNS label that differs for each path. */
function labelOf(path: string): string {
  const plain = path.slice(1);
  if (plain.length <= 63 && !/[/.]/.test(plain)) return plain;
  return `${plain.replace(/[/.]/g, '-').slice(0, 54)}-${shortHash(path, 8)}`;
}

/**
 * While a webhook is down, the requests that it covers are refused. For built-in kinds, those could
 * be for the Pods, Secret and Lease that bring it back, or for the network that they need. So by
 * default the operator's namespace and the system ones are left out.
 */
function namespaceRequirements(webhook: AdmissionWebhook, own: string): LabelRequirement[] {
  const { for: kind, namespaces, path } = webhook;
  const key = 'kubernetes.io/metadata.name';
  const vital = isKubernetesKind(kind);
  if (!namespaces) {
    const values = [...new Set([own, 'kube-system', 'kube-node-lease'])];
    return vital ? [{ key, operator: 'NotIn', values }] : [];
  }
  if (vital && namespaces.includes(own) && webhook.failurePolicy !== 'Ignore') {
    throw new KubeloopError(
      `webhook ${path} covers ${kind.plural} in ${own}, where it could keep its own operator from starting; deploy to another namespace, or set failurePolicy: 'Ignore'`,
    );
  }
  return [{ key, operator: 'In', values: namespaces }];
}

function isKubernetesKind({ builtIn, group }: Resource): boolean {
  return builtIn ?? !group.includes('.');
}

function selectorOf(requirements: readonly LabelRequirement[]): LabelSelector | undefined {
  if (requirements.length === 0) return undefined;
  const matchExpressions = requirements.map(({ values, ...rest }) =>
    values.length > 0 ? { ...rest, values } : rest,
  );
  return { matchExpressions };
}
