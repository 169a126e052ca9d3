import { CustomResourceDefinition } from '../../api/apiextensions/v1.js';
import type { JsonPatchOperation } from '../../client/types.js';
import { parsePointer, valueAt } from '../../objects/json.js';
import { formatPlural, type Resource } from '../../objects/resource.js';
import type { KubernetesObject } from '../../objects/types.js';
import type { Operator } from '../../runtime/operator.js';
import { configurationKinds } from '../configuration.js';
import { webhookNames } from '../names.js';
import { webhooksOf } from '../registry.js';

/** An object that holds a `caBundle`. */
export interface Target {
  readonly kind: Resource;
  readonly name: string;
  /** For a CRD, the hub version of its kind. */
  readonly converts?: Resource;
}

interface ClientConfig {
  readonly url?: string;
  readonly service?: { readonly namespace: string; readonly name: string };
  readonly caBundle?: string;
}

export function targetsOf(operator: Operator): Target[] {
  const { admission, conversion } = webhooksOf(operator);
  const { configuration: name } = webhookNames(operator.name);
  const types = new Set(admission.map(({ type }) => type));
  return [
    ...[...types].map((type) => ({ kind: configurationKinds[type], name })),
    ...conversion.map(({ hub }) => ({
      kind: CustomResourceDefinition,
      name: formatPlural(hub),
      converts: hub,
    })),
  ];
}

/**
 * The patch that gives the bundle to each entry that calls one of these hosts: empty if all have
 * it, and `undefined` if there is no such entry. Other entries belong to another installation.
 */
export function injectionPatch(
  object: KubernetesObject,
  hosts: readonly string[],
  bundle: string,
): JsonPatchOperation[] | undefined {
  const webhooks = valueAt(object, ['webhooks']);
  const pointers = Array.isArray(webhooks)
    ? webhooks.map((_, at) => `/webhooks/${at}/clientConfig`)
    : ['/spec/conversion/webhook/clientConfig'];
  const configAt = (pointer: string): ClientConfig => valueAt(object, parsePointer(pointer)) ?? {};
  const ours = pointers.filter((pointer) => hosts.includes(hostOf(configAt(pointer))));
  if (ours.length === 0) return undefined;
  const value = Buffer.from(bundle).toString('base64');
  const stale = ours.filter((pointer) => configAt(pointer).caBundle !== value);
  if (stale.length === 0) return [];
  return [
    { op: 'replace', path: '/metadata/resourceVersion', value: object.metadata.resourceVersion },
    ...stale.map((pointer) => ({ op: 'add', path: `${pointer}/caBundle`, value }) as const),
  ];
}

function hostOf({ service, url = '' }: ClientConfig): string {
  if (service) return `${service.name}.${service.namespace}.svc`;
  return URL.canParse(url) ? new URL(url).hostname.replace(/^\[|\]$/g, '') : '';
}
