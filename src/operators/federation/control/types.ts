import {
  defineController,
  type BaseContext,
  type Context,
  type Controller,
} from '../../../index.js';
import { messageOf, reportFailure } from '../../shared.js';
import { FederatedTypeConfig, KubeFedCluster } from '../api/core.js';
import { namespacesTypeName, typeFinalizer } from '../api/names.js';
import { schedulableKinds } from '../api/scheduling.js';
import { workLabels } from '../api/work.js';
import { suspendWorks } from '../pull/works.js';
import { clustersUse } from '../reads.js';
import type { Settings } from '../rules/config.js';
import { setupOf, type Setup } from '../rules/setup.js';
import { isPolicyWork, isPulled, kindLabelOf, workNamespaceOf } from '../rules/work.js';
import { syncController } from '../sync/controller.js';
import type { Installation } from './installation.js';
import { scheduler } from './scheduler.js';
import { statusCollector } from './status-collector.js';

/** Keeps the controllers of each FederatedTypeConfig running. Stopping them touches no object. */
export function typesController(installation: Installation): Controller {
  const { namespace } = installation;

  async function readSetup(
    config: FederatedTypeConfig,
    settings: Settings,
    ctx: Context<FederatedTypeConfig>,
  ): Promise<{ setup?: Setup; problem?: string }> {
    const fields = { 'spec.federatedType.kind': config.spec.federatedType.kind };
    const sameKindConfigs = await ctx.list(FederatedTypeConfig, { namespace, fields });
    const namespaces = await ctx.get(FederatedTypeConfig, namespacesTypeName);
    const pulls = (await ctx.list(KubeFedCluster, { namespace })).some(isPulled);
    try {
      const { maxRemovals, rules: statusRules } = installation.options;
      return {
        setup: setupOf(config, {
          namespace,
          settings,
          maxRemovals,
          pulls,
          hasPolicies: installation.options.policies,
          statusRules,
          namespaces,
          sameKindConfigs,
        }),
      };
    } catch (error) {
      ctx.event('Warning', 'TypeNotRunning', messageOf(error));
      ctx.log.warn(messageOf(error));
      return { problem: messageOf(error) };
    }
  }

  /** The type's controller runs until this run has ended, so a later one looks again. */
  async function suspendWorksOf({ metadata, spec }: FederatedTypeConfig, ctx: BaseContext) {
    const { group = metadata.name.split('.').slice(1).join('.'), kind } = spec.targetType;
    const labels = { [workLabels.kind]: kindLabelOf({ group, kind }) };
    for (const cluster of (await ctx.list(KubeFedCluster, { namespace })).filter(isPulled)) {
      const selection = { namespace: workNamespaceOf(namespace, cluster.metadata.name), labels };
      if (await suspendWorks(ctx.live, selection, (it) => !isPolicyWork(it)))
        ctx.requeueAfter(1000);
    }
  }

  return defineController({
    name: 'federatedtypeconfig',
    for: installation.own(FederatedTypeConfig),
    uses: [
      installation.configUse,
      { ...clustersUse(installation), wakeOn: 'generation' },
      { ...installation.own(FederatedTypeConfig), wakeOn: ['generation', 'annotations'] },
    ],
    backoff: { max: 30_000 },
    // `cleanup` calls no `ctx.start`, and that stops the type's controllers.
    finalizer: { name: typeFinalizer, cleanup: suspendWorksOf },
    async reconcile(config, ctx) {
      const settings = await installation.settings(ctx);
      if (!settings) return;
      const { setup, problem } = await readSetup(config, settings, ctx);
      if (setup?.syncs) ctx.start(syncController(setup));
      else await suspendWorksOf(config, ctx);
      if (setup?.collects === 'object') ctx.start(statusCollector(setup));
      if (setup?.schedules && schedulableKinds.includes(setup.type.federated.kind))
        ctx.start(scheduler(setup, installation));
      await ctx.status({
        observedGeneration: config.metadata.generation,
        propagationController: setup?.syncs ? 'Running' : 'NotRunning',
        statusController: setup?.collects ? 'Running' : 'NotRunning',
      });
      await reportFailure(
        ctx,
        config,
        problem ? { reason: 'TypeNotRunning', message: problem } : undefined,
      );
    },
  });
}
