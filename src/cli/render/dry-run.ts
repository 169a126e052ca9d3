import { Namespace } from '../../api/core/v1.js';
import { apiErrorOf, isAlreadyExists } from '../../client/errors.js';
import type { Client } from '../../client/types.js';
import { desiredObjectOf } from '../../controller/children/apply-plan.js';
import type { Manifest } from '../../objects/manifests.js';
import {
  kindProviderOf,
  manifestToCreate,
  type Step,
  type Tenant,
} from '../../operators/workspace-init/tools.js';
import { messageOf } from '../../support/errors.js';

interface Verdict {
  readonly text: string;
  readonly failed?: boolean;
}

/** What the server says to one object. Nothing is stored, so what earlier steps would make is absent. */
export async function dryRun(
  client: Client,
  step: Step,
  steps: readonly Step[],
  tenant: Tenant,
): Promise<Verdict> {
  const kind = await client.kind(step.kind);
  if (!kind) {
    const provider = kindProviderOf(step, steps)?.kind;
    if (provider === 'CustomResourceDefinition')
      return { text: 'not checked, as its CRD is not created yet' };
    if (provider === 'APIBinding')
      return { text: 'not checked, as an APIBinding may bring its kind' };
    return { text: `its kind is not served in ${step.manifest.apiVersion}`, failed: true };
  }
  let { namespace } = step;
  if (kind.scope === 'Namespaced') {
    if (!namespace) return { text: 'it has no namespace; set metadata.namespace', failed: true };
    const isPlanned = steps.some((it) => it.manifest.kind === 'Namespace' && it.name === namespace);
    const willExist = isPlanned || namespace === tenant.namespace;
    if (willExist && !(await client.get(Namespace, namespace))) namespace = 'default';
  }
  const valid = namespace === step.namespace ? 'valid' : 'valid (tried in namespace default)';
  let object = manifestToCreate({ ...step, namespace }, kind.scope);
  try {
    object = desiredObjectOf(kind, object.metadata, object) as Manifest;
  } catch (error) {
    return { text: messageOf(error), failed: true };
  }
  const send = (fieldValidation: 'Strict' | 'Ignore') =>
    client.create(kind, object, { dryRun: true, fieldValidation });
  try {
    const complaint = await send('Strict').then(
      () => undefined,
      (error: unknown) =>
        apiErrorOf(error)?.code === 400 ? apiErrorOf(error) : Promise.reject(error),
    );
    if (!complaint) return { text: valid };
    // The controller's create would succeed, and lose what the server does not know.
    await send('Ignore');
    const unknown = complaint.message.match(/unknown field "[^"]*"/g) ?? ['an unknown field'];
    return { text: `${valid}, but the server would drop ${unknown.join(', ')}` };
  } catch (error) {
    const refusal = apiErrorOf(error);
    if (!refusal) throw error;
    if (!isAlreadyExists(error)) return { text: refusal.message, failed: true };
    return {
      text: namespace === step.namespace ? 'exists, and would be compared with this' : valid,
    };
  }
}
