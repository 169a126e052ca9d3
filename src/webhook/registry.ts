import { formatGroupKind } from '../objects/resource.js';
import type { Operator } from '../runtime/operator.js';
import { KubeloopError } from '../support/errors.js';
import type { AdmissionWebhook, ConversionWebhook } from './types.js';

export interface Webhooks {
  readonly admission: readonly AdmissionWebhook[];
  readonly conversion: readonly ConversionWebhook[];
}

/** An operator's webhooks, checked against each other. */
export function webhooksOf({ name, webhooks = [] }: Operator): Webhooks {
  const refuse = (cause: string): never => {
    throw new KubeloopError(`operator ${name}: ${cause}`);
  };
  if (webhooks.some((webhook) => typeof webhook?.serve !== 'function')) {
    refuse("each of webhooks must come from a function of 'kubeloop/webhook'");
  }
  const admission = webhooks.filter(({ type }) => type !== 'conversion') as AdmissionWebhook[];
  const conversion = webhooks.filter(({ type }) => type === 'conversion') as ConversionWebhook[];
  const paths = new Set(conversion.map(({ path }) => path));
  for (const { path } of admission) {
    if (paths.has(path)) refuse(`two webhooks have the path ${path}; give one a path of its own`);
    paths.add(path);
  }
  const converted = new Set<string>();
  for (const kind of conversion.map(({ hub }) => formatGroupKind(hub))) {
    if (converted.has(kind)) refuse(`two webhooks convert ${kind}; make them spokes of one`);
    converted.add(kind);
  }
  return { admission, conversion };
}
