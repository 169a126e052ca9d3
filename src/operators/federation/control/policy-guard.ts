import {
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
} from '../../../api/admissionregistration/v1.js';
import { Namespace } from '../../../api/core/v1.js';
import {
  defineController,
  defineState,
  isAlreadyExists,
  isForbidden,
  isNotInstalled,
  type BaseContext,
  type Client,
  type Controller,
  type Resource,
} from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { guardLabel, type Guard } from '../policy/guard.js';
import { hubGuards } from '../policy/hub-guards.js';
import { rightsGuard } from '../policy/rights-guard.js';

const watched = { labels: guardLabel, clusters: 'hub', readOnly: true } as const;

/** The `uses` entries that {@link readGuardRefusal} needs. */
export const guardUses = [ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding].map(
  (kind) => ({ ...watched, kind }),
);

/** Set once the hub has refused to let the operator create a guard. */
const installing = defineState('operator', () => ({ isForbidden: false }));

export async function isEnforced(hub: Pick<Client, 'list'>, { name }: Guard): Promise<boolean> {
  const labels = { [guardLabel]: name };
  const policies = await hub.list(ValidatingAdmissionPolicy, { labels });
  const bindings = await hub.list(ValidatingAdmissionPolicyBinding, { labels });
  return bindings.some(
    ({ spec }) =>
      spec?.validationActions?.includes('Deny') &&
      policies.some(({ metadata }) => metadata.name === spec.policyName),
  );
}

/**
 * Whether the hub enforces a guard, by a tracked read. A missing one is created, so that an
 * administrator who has applied only the CRDs gets it too. The account in the manifests may not do
 * that, on purpose, and so these writes are not in `uses`.
 */
async function ensure(ctx: BaseContext, guard: Guard): Promise<boolean> {
  if (await isEnforced(ctx, guard)) return true;
  const state = ctx.state(installing);
  if (state.isForbidden) return false;
  const create = (kind: Resource, object: Manifest): Promise<unknown> =>
    ctx.live.create(kind, object).catch((error: unknown) => {
      if (!isAlreadyExists(error)) throw error;
    });
  try {
    await create(ValidatingAdmissionPolicy, guard.policy);
    await create(ValidatingAdmissionPolicyBinding, guard.binding);
  } catch (error) {
    if (!isForbidden(error)) throw error;
    state.isForbidden = true;
    return false;
  }
  return isEnforced(ctx.live, guard);
}

/** What is amiss with a guard, and the fix. */
async function readFault(ctx: BaseContext, guard: Guard): Promise<string | undefined> {
  let fix = 'apply the output of `kubeloop manifests federation -- --policies`';
  try {
    if (await ensure(ctx, guard)) return undefined;
  } catch (error) {
    if (!isNotInstalled(error)) throw error;
    fix = 'that needs Kubernetes 1.30 or later';
  }
  return `the hub does not enforce the ValidatingAdmissionPolicy ${guard.policy.metadata.name}; ${fix}`;
}

/** Why no namespaced policy may be carried out, if none may. */
export async function readGuardRefusal(ctx: BaseContext): Promise<string | undefined> {
  const fault = await readFault(ctx, rightsGuard);
  return (
    fault && `Namespaced policies are refused while nothing checks their authors' rights: ${fault}`
  );
}

/** Sees to the guards from the start, before there is any policy. */
export function guardController(systemNamespace: string): Controller {
  return defineController({
    name: 'policy-guard',
    for: { kind: Namespace, fields: { 'metadata.name': systemNamespace }, readOnly: true },
    uses: guardUses,
    async reconcile(_namespace, ctx) {
      for (const guard of [rightsGuard, ...hubGuards]) {
        const fault = await readFault(ctx, guard);
        if (fault) ctx.log.warn(fault);
      }
    },
  });
}
