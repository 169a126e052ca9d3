import { CustomResourceDefinition } from '../../api/apiextensions/v1.js';
import { isNotFound } from '../../client/errors.js';
import type { CallOptions, Client } from '../../client/types.js';
import { configurationKinds } from '../../webhook/configuration.js';

export const fieldManager = 'kubeloop-dev';

/** Something in a cluster that makes its API server call this machine. */
export interface Trace {
  readonly type: keyof typeof configurationKinds | 'conversion';
  /** Of a webhook configuration, or of a CRD. */
  readonly name: string;
}

export async function erase(client: Client, trace: Trace, { signal }: CallOptions): Promise<void> {
  if (trace.type !== 'conversion') {
    await client.delete(configurationKinds[trace.type], trace.name, { signal });
    return;
  }
  const spec = { conversion: { strategy: 'None', webhook: null } };
  try {
    await client.patch(CustomResourceDefinition, trace.name, { spec }, { signal, fieldManager });
  } catch (error) {
    if (!isNotFound(error)) throw error;
  }
}

export function describeTrace({ type, name }: Trace): string {
  return type === 'conversion'
    ? `spec.conversion of the CRD ${name}`
    : `the ${configurationKinds[type].kind} ${name}`;
}
