import type { ObjectKey } from '../../../index.js';
import { isNamespaceKind, type FederatedObject } from '../api/federated.js';
import { orphanAnnotation } from '../api/names.js';
import { isOrphaning } from '../rules/deletion.js';
import type { FederatedType } from '../rules/type-config.js';
import { subjectOf, type Host } from './host.js';

/** Whether a federated object's copies stay when it is deleted. */
export async function readOrphaning(
  host: Host,
  type: FederatedType,
  key: ObjectKey,
): Promise<boolean> {
  return isOrphaning((await readObject(host, type, key)).metadata);
}

export async function setOrphaning(
  host: Host,
  type: FederatedType,
  key: ObjectKey,
  isEnabled: boolean,
): Promise<void> {
  const object = await readObject(host, type, key);
  const annotations = { [orphanAnnotation]: isEnabled ? 'true' : null };
  const subject = `orphaning of ${subjectOf(type.federated, object.metadata)}`;
  await host.change({ subject, verb: isEnabled ? 'enabled' : 'disabled' }, () =>
    host.client.patch(type.federated, object, { metadata: { annotations } }),
  );
}

export function readObject(
  host: Host,
  { target, federated }: FederatedType,
  key: ObjectKey,
): Promise<FederatedObject> {
  // A FederatedNamespace lives in the namespace of its own name.
  const namespace = key.namespace || (isNamespaceKind(target) ? key.name : undefined);
  return host.require(federated, { namespace, name: key.name });
}
