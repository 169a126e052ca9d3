import { field, isRecord, valueAt } from '../../objects/json.js';
import type { Manifest } from '../../objects/manifests.js';

/** The kinds whose names mean nothing to the API server or to the operator. */
const renamedKinds =
  /^(ServiceAccount|Secret|Service|Deployment|PodDisruptionBudget|(Cluster)?Role(Binding)?|\w+WebhookConfiguration)$/;

/** The object with a prefix on its name, and on each name by which it refers to the installation's other objects. */
export function withPrefix(object: Manifest, prefix: string, operator: string): Manifest {
  const copy = structuredClone(object);
  const rename = (holder: unknown, key = 'name'): void => {
    if (isRecord(holder) && typeof holder[key] === 'string')
      Object.assign(holder, { [key]: prefix + holder[key] });
  };
  const each = (holder: unknown, key: string): unknown[] => (field(holder, key) ?? []) as unknown[];
  // Two releases in one namespace would share a Lease and their Pods' labels. The metrics Service
  // keeps its name, so that Helm refuses the second.
  const isMetrics = each(copy.spec, 'ports').some((port) => field(port, 'name') === 'metrics');
  if (renamedKinds.test(copy.kind) && !isMetrics) rename(copy.metadata);
  rename(copy.roleRef);
  for (const subject of each(copy, 'subjects')) rename(subject);
  rename(valueAt(copy, ['spec', 'template', 'spec']), 'serviceAccountName');
  rename(valueAt(copy, ['spec', 'conversion', 'webhook', 'clientConfig', 'service']));
  for (const webhook of each(copy, 'webhooks')) {
    rename(valueAt(webhook, ['clientConfig', 'service']));
    for (const condition of each(webhook, 'matchConditions') as {
      name: string;
      expression: string;
    }[]) {
      if (condition.name !== 'not-the-operator') continue;
      condition.expression = condition.expression.replace(
        `:${operator}'`,
        `:${prefix}${operator}'`,
      );
    }
  }
  for (const rule of each(copy, 'rules') as { resources?: string[]; resourceNames?: string[] }[]) {
    if (!rule.resources?.some((it) => it.endsWith('webhookconfigurations'))) continue;
    rule.resourceNames &&= rule.resourceNames.map((it) => (it === operator ? prefix + it : it));
  }
  return copy;
}
