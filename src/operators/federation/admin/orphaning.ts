import { KubeloopError, type ObjectKey } from '../../../index.js';
import { PolicyBinding } from '../api/binding.js';
import { kubeloopAnnotations, orphanAnnotation } from '../api/names.js';
import { isPreserved } from '../binding/bound-object.js';
import { dependencyOf, keptIn } from '../binding/record.js';
import { isOrphaning } from '../rules/deletion.js';
import { annotate, noneIfForbidden, readNamed, type BoundTemplate, type Types } from './bound.js';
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
  const keeper = !isEnabled && named.bound && (await readKeeper(host, named.bound));
  if (keeper)
    throw new KubeloopError(
      `${keeper.kind} ${keeper.name} needs ${subject} and keeps its own copies; disable its orphaning first`,
    );
  const value = isEnabled ? 'true' : null;
  const verb = isEnabled ? 'enabled' : 'disabled';
  await host.change({ subject: `orphaning of ${subject}`, verb }, async () => {
    if (named.bound) await annotateBound(host, named.bound, subject, value);
    else await annotate(host, named.type.federated, named.object, { [orphanAnnotation]: value });
  });
}

/** A workload that needs the object, and whose copies outlive it. */
async function readKeeper({ client }: Host, { kind, key }: BoundTemplate) {
  if (!key.namespace) return undefined;
  const dependency = dependencyOf(kind, key.name);
  const bindings = await client.list(PolicyBinding, { namespace: key.namespace });
  const found = bindings.find(
    ({ spec }) => spec.preserve && spec.dependencies?.includes(dependency),
  );
  return found?.spec.resource;
}

/**
 * The template's annotation outlasts the binding. But the template may be deleted before the
 * controller has seen that, and then only the binding counts.
 */
async function annotateBound(
  host: Host,
  { kind, template, policy, binding }: BoundTemplate,
  subject: string,
  value: 'true' | null,
): Promise<void> {
  const annotations = { [orphanAnnotation]: value };
  if (template) await annotate(host, kind, template, annotations);
  // A binding remembers the wish of a policy or a workload that is gone.
  if (!value && binding?.spec.preserve && (!policy || keptIn(binding).length > 0)) {
    const forgotten = { ...annotations, [kubeloopAnnotations.keptIn]: null };
    await annotate(host, PolicyBinding, binding, forgotten);
    await host.client.patch(PolicyBinding, binding, { spec: { preserve: null } });
    return;
  }
  if (!binding || (template && isOrphaning(binding.metadata) === Boolean(value))) return;
  if (!template || !value) return annotate(host, PolicyBinding, binding, annotations);
  const { client } = host;
  if (
    await client.patch(PolicyBinding, binding, { metadata: { annotations } }).catch(noneIfForbidden)
  )
    return;
  // A tenant may not edit a binding, and waits for the controller to do so.
  const isRecorded = async () => (await client.get(PolicyBinding, binding))?.spec.preserve;
  if (await waitFor(recordTimeoutMs, isRecorded)) return;
  throw new KubeloopError(
    `${subject} is annotated, but the controller has not seen that within 10s; check that it runs before you delete it`,
  );
}
