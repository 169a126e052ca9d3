import { CustomResourceDefinition } from '../../api/apiextensions/v1.js';
import { isNotFound } from '../../client/errors.js';
import type { CallOptions, Client } from '../../client/types.js';
import { configurationKinds } from '../../webhook/configuration.js';

export const fieldManager = 'kubeloop-dev';

/** Something in a cluster that makes its API server call this machine. */
export interface WebhookRegistration {
  readonly type: keyof typeof configurationKinds | 'conversion';
  /** Of a webhook configuration, or of a CRD. */
  readonly name: string;
}

export async function unregister(
  client: Client,
  registration: WebhookRegistration,
  { signal }: CallOptions,
): Promise<void> {
  if (registration.type !== 'conversion') {
    await client.delete(configurationKinds[registration.type], registration.name, { signal });
    return;
  }
  const spec = { conversion: { strategy: 'None', webhook: null } };
  try {
    await client.patch(
      CustomResourceDefinition,
      registration.name,
      { spec },
      { signal, fieldManager },
    );
  } catch (error) {
    if (!isNotFound(error)) throw error;
  }
}

export function describeRegistration({ type, name }: WebhookRegistration): string {
  return type === 'conversion'
    ? `spec.conversion of the CRD ${name}`
    : `the ${configurationKinds[type].kind} ${name}`;
}
