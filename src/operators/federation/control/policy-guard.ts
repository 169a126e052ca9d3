import {
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
} from '../../../api/admissionregistration/v1.js';
import {
  defineController,
  isAlreadyExists,
  isForbidden,
  isNotInstalled,
  type BaseContext,
  type Controller,
} from '../../../index.js';
import { guardLabel, type Guard } from '../policy/guard.js';
import { hubGuards } from '../policy/hub-guards.js';
import { rightsGuard } from '../policy/rights-guard.js';

const watched = { labels: guardLabel, clusters: 'hub', readOnly: true } as const;

/** The `uses` entries that {@link readGuardRefusal} needs. */
export const guardUses = [ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding].map(
  (kind) => ({ ...watched, kind }),
);

async function isInstalled(ctx: BaseContext, { name }: Guard): Promise<boolean> {
  const labels = { [guardLabel]: name };
  const policies = await ctx.list(ValidatingAdmissionPolicy, { labels });
  const bindings = await ctx.list(ValidatingAdmissionPolicyBinding, { labels });
  return bindings.some(
    ({ spec }) =>
      spec?.validationActions?.includes('Deny') &&
      policies.some(({ metadata }) => metadata.name === spec.policyName),
  );
}

/** Why no namespaced policy may be carried out: nothing checks the rights of their authors. */
export async function readGuardRefusal(ctx: BaseContext): Promise<string | undefined> {
  let fix = 'apply the output of `kubeloop manifests federation --policies`';
  try {
    if (await isInstalled(ctx, rightsGuard)) return undefined;
  } catch (error) {
    if (!isNotInstalled(error)) throw error;
    fix = 'they need Kubernetes 1.30 or later';
  }
  return `Namespaced policies are refused, since the hub does not enforce the ValidatingAdmissionPolicy ${rightsGuard.policy.metadata.name}, which checks their authors' rights; ${fix}`;
}

/**
 * Creates the guards that are missing, so that an administrator who has applied only the CRDs gets
 * them too. The account in the manifests may not, on purpose, so these writes are not in `uses`.
 */
export function guardController(): Controller {
  const key = { name: rightsGuard.policy.metadata.name! };
  const install = async (_: unknown, ctx: BaseContext): Promise<void> => {
    for (const guard of [rightsGuard, ...hubGuards]) {
      if (!(await isInstalled(ctx, guard))) await create(ctx, guard);
    }
  };
  return defineController({
    name: 'policy-guard',
    for: { ...watched, kind: ValidatingAdmissionPolicy, fields: { 'metadata.name': key.name } },
    uses: guardUses,
    triggers: [({ wake }) => wake(key)],
    reconcile: install,
    gone: install,
  });
}

async function create(ctx: BaseContext, { policy, binding }: Guard): Promise<void> {
  const unlessThere = (error: unknown): void => {
    if (!isAlreadyExists(error)) throw error;
  };
  try {
    await ctx.live.create(ValidatingAdmissionPolicy, policy as never).catch(unlessThere);
    await ctx.live.create(ValidatingAdmissionPolicyBinding, binding as never).catch(unlessThere);
  } catch (error) {
    if (!isForbidden(error)) throw error;
    ctx.log.warn(
      `the hub does not enforce the ValidatingAdmissionPolicy ${policy.metadata.name}; apply the output of \`kubeloop manifests federation --policies\``,
    );
  }
}
