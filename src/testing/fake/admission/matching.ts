import { matchesLabels, type LabelSelector } from '../../../objects/selectors.js';
import type { Call } from '../kinds/call.js';
import { compareText, listOf, type Doc } from '../model/document.js';
import type { Kind, WebhookClientConfig } from '../model/kind.js';

interface Rule {
  readonly operations?: readonly string[];
  readonly apiGroups?: readonly string[];
  readonly apiVersions?: readonly string[];
  readonly resources?: readonly string[];
  readonly scope: string;
}

export interface Webhook {
  readonly name: string;
  readonly clientConfig: WebhookClientConfig;
  readonly admissionReviewVersions: readonly string[];
  readonly rules?: readonly Rule[];
  readonly namespaceSelector: LabelSelector;
  readonly objectSelector: LabelSelector;
  readonly failurePolicy: string;
  readonly matchPolicy: string;
  readonly reinvocationPolicy?: string;
  readonly timeoutSeconds: number;
}

/** A write, as admission sees it. */
export interface Attempt {
  readonly operation: 'CREATE' | 'UPDATE' | 'DELETE';
  readonly object: Doc | undefined;
  readonly old: Doc | undefined;
}

const group = 'admissionregistration.k8s.io';

/** The webhooks of one phase, in the order in which they are called. */
export function webhooksOf({ cluster, kind }: Call, phase: 'mutating' | 'validating'): Webhook[] {
  if (kind.group === group) return [];
  return cluster.store
    .all(`${phase}webhookconfigurations.${group}`)
    .sort((a, b) => compareText(a.metadata.name!, b.metadata.name!))
    .flatMap(({ webhooks }) => listOf<Webhook>(webhooks));
}

/** The version in which a webhook wants to see a write, or `undefined` if it does not want to. */
export function versionFor(webhook: Webhook, call: Call, attempt: Attempt): Kind | undefined {
  const { cluster, kind, subresource } = call;
  const equivalents =
    webhook.matchPolicy === 'Equivalent' ? cluster.catalog.versionsOf(kind.collection) : [];
  const version = [kind, ...equivalents].find((candidate) =>
    webhook.rules?.some((rule) => covers(rule, candidate, subresource, attempt.operation)),
  );
  if (!version) return undefined;
  const objects = [attempt.object, attempt.old].filter((object) => object !== undefined);
  const namespace =
    kind.collection === 'namespaces'
      ? objects[0]
      : cluster.store.collection('namespaces').get('', call.namespace);
  const selected =
    (!namespace || matchesLabels(webhook.namespaceSelector, namespace.metadata.labels)) &&
    objects.some(({ metadata }) => matchesLabels(webhook.objectSelector, metadata.labels));
  return selected ? version : undefined;
}

function covers(rule: Rule, kind: Kind, subresource: string, operation: string): boolean {
  const has = (names: readonly string[] = [], name: string): boolean =>
    names.includes('*') || names.includes(name);
  const coversResource = (entry: string): boolean => {
    const [plural = '', part = ''] = entry.split('/');
    return has([plural], kind.plural) && has([part], subresource);
  };
  return (
    has(rule.operations, operation) &&
    has(rule.apiGroups, kind.group) &&
    has(rule.apiVersions, kind.version) &&
    has([rule.scope], kind.namespaced ? 'Namespaced' : 'Cluster') &&
    (rule.resources?.some(coversResource) ?? false)
  );
}
