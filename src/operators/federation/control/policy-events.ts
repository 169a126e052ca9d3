// Karmada's policies have no status, so what is wrong with one is told in Events.

import {
  defineController,
  type BaseContext,
  type Controller,
  type Resource,
} from '../../../index.js';
import {
  ClusterOverridePolicy,
  OverridePolicy,
  policyKinds,
  type AnyPolicy,
  type AnyPropagationPolicy,
} from '../api/policy.js';
import { isReservedNamespace } from '../policy/eligibility.js';
import { overrideWaitOf } from '../policy/match.js';
import { refusalOf } from '../policy/refusals.js';
import { isNamespaced } from '../policy/selectors.js';
import { groupKindOf } from '../rules/kinds.js';
import { guardUses, readGuardRefusal } from './policy-guard.js';

/** An Event is kept for an hour, so it is repeated for as long as its cause lasts. */
const repeatMs = 30 * 60_000;

type Warning = [reason: string, message: string];

/** One controller for each of the four kinds. */
export function policyEventControllers(systemNamespace: string): Controller[] {
  const inHub = { clusters: 'hub', readOnly: true } as const;
  return policyKinds.map((kind) =>
    defineController({
      name: kind.kind.toLowerCase(),
      for: { kind: kind as Resource<AnyPolicy>, readOnly: true },
      uses: [
        ...guardUses,
        ...[OverridePolicy, ClusterOverridePolicy].map((it) => ({ ...inHub, kind: it })),
        { ...inHub, kind: 'dynamic' },
      ],
      async reconcile(policy, ctx) {
        const warnings = await readWarnings(policy, systemNamespace, ctx);
        for (const [reason, message] of warnings) ctx.event('Warning', reason, message);
        if (warnings.length > 0) ctx.requeueAfter(repeatMs);
      },
    }),
  );
}

async function readWarnings(
  policy: AnyPolicy,
  systemNamespace: string,
  ctx: BaseContext,
): Promise<Warning[]> {
  const refusal = refusalOf(policy) ?? (isNamespaced(policy) && (await readGuardRefusal(ctx)));
  if (refusal) return [['PolicyRefused', refusal]];
  const warnings = new Map<string, string>();
  for (const { apiVersion, kind, namespace } of policy.spec.resourceSelectors ?? []) {
    const place = namespace || policy.metadata.namespace || '';
    const version = apiVersion.split('/').at(-1);
    const served = await ctx.kind({ ...groupKindOf({ apiVersion, kind }), version });
    if (!served) {
      const message = `The hub does not serve ${kind} in ${apiVersion}; correct the selector, or install the kind`;
      warnings.set(message, 'KindNotServed');
    } else if (served.scope === 'Cluster' && place) {
      const message = `${kind} is cluster-scoped, so it is not selected; use a cluster-scoped policy, with no namespace in the selector`;
      warnings.set(message, 'SelectsNothing');
    } else if (isReservedNamespace(place, systemNamespace)) {
      const message = `Nothing in namespace ${place} is propagated; put the objects in another`;
      warnings.set(message, 'SelectsNothing');
    }
  }
  const wait = 'dependentOverrides' in policy.spec && (await readWait(policy as never, ctx));
  if (wait) warnings.set(wait, 'WaitingForOverrides');
  return [...warnings].map(([message, reason]) => [reason, message]);
}

async function readWait(
  policy: AnyPropagationPolicy,
  ctx: BaseContext,
): Promise<string | undefined> {
  const { namespace } = policy.metadata;
  const overrides = namespace
    ? await ctx.list(OverridePolicy, { namespace })
    : await ctx.list(ClusterOverridePolicy);
  return overrideWaitOf(policy, overrides);
}
