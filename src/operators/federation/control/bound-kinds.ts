import { CustomResourceDefinition } from '../../../api/apiextensions/v1.js';
import { Namespace } from '../../../api/core/v1.js';
import {
  defineController,
  type Controller,
  type GroupKind,
  type Resource,
  type UnknownObject,
} from '../../../index.js';
import { messageOf } from '../../shared.js';
import { PolicyBinding } from '../api/binding.js';
import { FederatedTypeConfig, KubeFedCluster } from '../api/core.js';
import { isSameKind, typeNameOf } from '../api/federated.js';
import { ClusterPropagationPolicy, PropagationPolicy } from '../api/policy.js';
import { bindingController } from '../binding/controller.js';
import { leaveCopies } from '../binding/dependents.js';
import { replicasPathOf, replicasUses } from '../binding/schedule-step.js';
import { bindingSetupOf } from '../binding/setup.js';
import { writeStopped } from '../binding/store.js';
import { isLocalKind } from '../policy/eligibility.js';
import { clustersUse, readTypes } from '../reads.js';
import { groupKindOf, isCustomKind, kindKeyOf } from '../rules/kinds.js';
import { isPulled } from '../rules/work.js';
import type { Installation } from './installation.js';
import { guardUses, readGuardRefusal } from './policy-guard.js';

/** Keeps a controller running for each kind that a policy or a binding names. Stopping one touches no copy. */
export function boundKindsController(installation: Installation, operatorName: string): Controller {
  const { namespace } = installation;
  const inHub = { clusters: 'hub', wakeOn: 'generation' } as const;
  return defineController({
    name: 'policy-kinds',
    // There is one key, and any object that always exists would do for it.
    for: { kind: Namespace, fields: { 'metadata.name': namespace }, readOnly: true },
    uses: [
      installation.configUse,
      { ...clustersUse(installation), wakeOn: 'generation' },
      {
        ...installation.own(FederatedTypeConfig),
        readOnly: true,
        wakeOn: ['generation', 'annotations'],
      },
      { ...inHub, kind: PropagationPolicy, readOnly: true },
      { ...inHub, kind: ClusterPropagationPolicy, readOnly: true },
      { ...inHub, kind: PolicyBinding },
      ...replicasUses,
      ...guardUses,
      { kind: 'dynamic', clusters: 'hub', readOnly: true },
    ],
    debounce: 100,
    backoff: { max: 30_000 },
    async reconcile(_namespace, ctx) {
      const settings = await installation.settings(ctx);
      if (!settings?.pushes) return;
      if (settings.isLimited)
        return ctx.log.error(
          'policies do not run, since they need a KubeFedConfig of scope Cluster',
        );
      const [types, bindings, ...policies] = await Promise.all([
        readTypes(ctx, installation),
        ctx.list(PolicyBinding),
        ctx.list(PropagationPolicy),
        ctx.list(ClusterPropagationPolicy),
      ]);
      const guardRefusal = await readGuardRefusal(ctx);
      const pulls = (await ctx.list(KubeFedCluster, { namespace })).some(isPulled);
      const selectors = policies.flat().flatMap(({ spec }) => spec.resourceSelectors);
      const selected = selectors.filter((it) => !isLocalKind(it)).map(groupKindOf);
      const starts = kindsOf(selected, bindings).map(async (kind) => {
        const served = (await ctx.kind(kind)) as Resource<UnknownObject> | undefined;
        if (served) {
          const replicasPath = await replicasPathOf(ctx, served);
          const crd = isCustomKind(served)
            ? await ctx.get(CustomResourceDefinition, typeNameOf(served))
            : undefined;
          const inputs = {
            ...installation.options,
            namespace,
            settings,
            types,
            replicasPath,
            guardRefusal,
            pulls,
            crdUid: crd?.metadata.uid,
          };
          return ctx.start(bindingController(bindingSetupOf(served, inputs), operatorName));
        }
        // No other controller looks after these.
        const message = `The hub does not serve ${kind.kind} any more, so the copies stay as they are; install the kind, or delete the binding`;
        for (const it of bindings.filter(({ spec }) => isSameKind(spec.resource, kind))) {
          if (it.metadata.deletionTimestamp) await leaveCopies(ctx, it);
          else await writeStopped(ctx, it, { reason: 'KindNotServed', message }, it.status?.uid);
        }
      });
      // One kind that cannot be looked up must not keep the others from starting.
      for (const result of await Promise.allSettled(starts)) {
        if (result.status === 'fulfilled') continue;
        ctx.log.warn(messageOf(result.reason));
        ctx.requeueAfter(10_000);
      }
    },
  });
}

function kindsOf(selected: readonly GroupKind[], bindings: readonly PolicyBinding[]): GroupKind[] {
  const names = new Set(selected.map(kindKeyOf));
  for (const { spec } of bindings) {
    names.add(kindKeyOf(spec.resource));
    for (const it of spec.dependencies ?? []) names.add(it.split('/', 2).join('/'));
  }
  return [...names].map((it) => it.split('/')).map(([group = '', kind = '']) => ({ group, kind }));
}
