import { isForbidden, KubeloopError, type ObjectKey } from '../../../index.js';
import { PolicyBinding } from '../api/binding.js';
import { orphanAnnotation } from '../api/names.js';
import { isPreserved } from '../binding/bound-object.js';
import { isOrphaning } from '../rules/deletion.js';
import { readNamed, type BoundTemplate, type Types } from './bound.js';
import { waitFor, type Host } from './host.js';

const recordTimeoutMs = 10_000;

/** Whether an object's copies stay when it is deleted. */
export async function readOrphaning(host: Host, types: Types, key: ObjectKey): Promise<boolean> {
  const named = await readNamed(host, types, key);
  if (!named.bound) return isOrphaning(named.object.metadata);
  const { policy, template, binding } = named.bound;
  return binding?.spec.preserve === true || isPreserved(policy, template, binding);
}

export async function setOrphaning(
  host: Host,
  types: Types,
  key: ObjectKey,
  isEnabled: boolean,
): Promise<void> {
  const named = await readNamed(host, types, key);
  const { subject } = named;
  const policy = named.bound?.policy;
  if (!isEnabled && policy && isPreserved(policy))
    throw new KubeloopError(
      `${policy.kind} ${policy.metadata.name} keeps the copies of ${subject}; take preserveResourcesOnDeletion out of it`,
    );
  const verb = isEnabled ? 'enabled' : 'disabled';
  await host.change({ subject: `orphaning of ${subject}`, verb }, async () => {
    if (named.bound) await annotateBound(host, named.bound, subject, isEnabled);
    else await host.client.patch(named.type.federated, named.object, patchOf(isEnabled));
  });
}

function patchOf(isEnabled: boolean) {
  return { metadata: { annotations: { [orphanAnnotation]: isEnabled ? 'true' : null } } };
}

/**
 * The template's annotation outlasts the binding. But the template may be deleted before the
 * controller has seen that, and then only the binding counts.
 */
async function annotateBound(
  { client }: Host,
  { kind, template, binding }: BoundTemplate,
  subject: string,
  isEnabled: boolean,
): Promise<void> {
  if (template) await client.patch(kind, template, patchOf(isEnabled));
  if (!binding || (template && isOrphaning(binding.metadata) === isEnabled)) return;
  try {
    await client.patch(PolicyBinding, binding, patchOf(isEnabled));
  } catch (error) {
    // A tenant may not edit a binding, and waits for the controller to do so.
    if (!isForbidden(error) || !template || !isEnabled) throw error;
    const isRecorded = async () => (await client.get(PolicyBinding, binding))?.spec.preserve;
    if (await waitFor(recordTimeoutMs, isRecorded)) return;
    throw new KubeloopError(
      `${subject} is annotated, but the controller has not seen that within 10s; check that it runs before you delete it`,
    );
  }
}
