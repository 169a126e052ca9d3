// The controller of one kind that policies select. A run for a template in the hub:
//
// 1. finds its policy, its overrides and the workloads that need it (`claims.ts`);
// 2. schedules it (`schedule-step.ts`);
// 3. stores the schedule in its PolicyBinding, with the record of the members that get a copy;
// 4. gives the engine in `sync/` a federated object made of all that (`bound-object.ts`);
// 5. writes the binding's status (`propagate.ts`).
//
// It guarantees what `sync/controller.ts` does, and:
// - Only these controllers write a binding, and they write nothing on a template but a summed status.
// - While a policy is missing or refused, its copies stay as they are.
// - A copy is deleted with its template only if this hub wrote the record (`unbind.ts`).

import { Namespace } from '../../../api/core/v1.js';
import { defineController, type Controller, type UnknownObject } from '../../../index.js';
import { PolicyBinding } from '../api/binding.js';
import { KubeFedConfig } from '../api/core.js';
import { isNamespaceKind, isSameKind } from '../api/federated.js';
import { summedKindOf } from '../policy/sum-status.js';
import { clustersUse, copiesUse, limitUses } from '../reads.js';
import { isJobKind } from '../rules/jobs.js';
import { syncWorkersOf } from '../sync/controller.js';
import { JobEndings } from '../sync/job-runs.js';
import { copiesUses, worksWatch } from '../sync/pulled-members.js';
import { bindingUse, policyUses } from './claims.js';
import { bind } from './run.js';
import { scheduleUses } from './schedule-copies.js';
import { Orphanings } from './orphanings.js';
import { bindingKeyOf, templateKeyOf } from './record.js';
import type { BindingSetup } from './setup.js';
import { unbind } from './unbind.js';
import { settleWorks } from './works.js';

const leftBindingRecheckMs = 10 * 60_000;

/** Keeps the bindings and the copies of one kind's templates as the policies ask. */
export function bindingController(setup: BindingSetup, operatorName: string): Controller {
  const { type, federatedKind, revision } = setup;
  const { target } = type;
  const isNamespaces = isNamespaceKind(target);
  // Only a built-in descriptor tells `ctx.status` that the server leaves zeros out.
  const summed = summedKindOf(target) as typeof target | undefined;
  const endings = isJobKind(target) ? new JobEndings() : undefined;
  const orphanings = new Orphanings();
  const inHub = { clusters: 'hub', readOnly: true } as const;
  const wakeOn = ['generation', 'labels', 'annotations'] as const;
  return defineController({
    name: `policy-${type.name}`,
    revision,
    // A copy that passes between a policy and a federated object keeps no field of the former.
    fieldManager: `${operatorName}/sync-${type.name}`,
    for: {
      kind: summed ?? target,
      wakeOn,
      cache: 'full',
      readOnly: !setup.aggregatesStatus,
      // The runtime calls no `reconcile` for an object that is being deleted. This gives it to `gone`.
      where: ({ metadata }) => !metadata.deletionTimestamp,
    },
    uses: [
      ...copiesUses(setup),
      bindingUse,
      ...scheduleUses(setup),
      ...policyUses,
      ...limitUses(setup),
      ...(federatedKind ? [{ ...inHub, kind: federatedKind, wakeOn: () => false }] : []),
      clustersUse(setup),
      { ...inHub, kind: KubeFedConfig, namespaces: [setup.namespace] },
      { ...inHub, kind: target, wakeOn, cache: 'full' },
      ...(isNamespaces
        ? []
        : [
            { ...inHub, kind: Namespace, wakeOn: () => false },
            { ...copiesUse(setup), kind: Namespace, readOnly: true },
          ]),
    ],
    watches: [
      // A run's reads already wake its template. This watch finds the bindings that have none.
      {
        kind: PolicyBinding,
        clusters: 'hub',
        wakeOn: () => false,
        keys: (binding: PolicyBinding) =>
          isSameKind(binding.spec.resource, target) ? [templateKeyOf(binding, target)] : [],
      },
      {
        kind: target,
        clusters: 'hub',
        cache: 'full',
        keys(template: UnknownObject) {
          orphanings.note(template);
          return [];
        },
      },
      ...(setup.pulls ? [worksWatch(setup, (key) => key)] : []),
      ...(endings ? [endingsWatch(setup, endings)] : []),
    ],
    concurrency: syncWorkersOf(setup),
    // Every new object in a Namespace wakes it.
    debounce: isNamespaces ? 100 : undefined,
    backoff: { first: 250, max: 60_000 },
    reconcile: (template, ctx) => bind(setup, template, ctx, endings),
    async gone(key, ctx) {
      await unbind(setup, key, ctx, orphanings);
      if (setup.pulls) await settleWorks(setup, key, ctx);
      // A key with no object and no timer is forgotten, and what it has read would wake nothing.
      if (await ctx.get(PolicyBinding, bindingKeyOf(target, key, setup.namespace)))
        ctx.requeueAfter(leftBindingRecheckMs);
    },
  });
}

function endingsWatch(setup: BindingSetup, endings: JobEndings) {
  return {
    ...copiesUse(setup),
    keys(copy: Parameters<JobEndings['note']>[0]) {
      endings.note(copy);
      return [];
    },
  };
}
