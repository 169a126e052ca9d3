import { isDeepStrictEqual } from 'node:util';
import {
  defineController,
  defineState,
  TerminalError,
  type BaseContext,
  type Controller,
} from '../../../index.js';
import { messageOf, reportFailure } from '../../shared.js';
import { FederatedTypeConfig, KubeFedConfig, PropagatedVersion } from '../api/core.js';
import { defaultTypeConfigs } from '../api/default-objects.js';
import { configName } from '../api/names.js';
import { checkConfig, isComplete, withDefaults } from '../rules/config.js';
import type { Installation } from './installation.js';

/** Tells a KubeFedConfig that was deleted from one that has been missing since the start. */
const configHistory = defineState('controller', () => ({ hasExisted: false }));

/**
 * Creates the KubeFedConfig if there is none at the start, fills in its defaults, and reports an
 * invalid one.
 */
export function configController(installation: Installation): Controller {
  const { namespace, options } = installation;
  const metadata = { namespace, name: configName };

  async function defaultScope(ctx: BaseContext): Promise<string> {
    if (options.defaultScope) return options.defaultScope;
    if ((await ctx.live.list(PropagatedVersion, { namespace })).length === 0) return 'Cluster';
    // In cluster scope, objects with no FederatedNamespace would no longer be propagated.
    throw new TerminalError(
      `KubeFedConfig ${namespace}/${configName} is missing, and objects were propagated from that namespace, so the scope cannot be guessed; create it, or set DEFAULT_KUBEFED_SCOPE`,
    );
  }

  async function createDefaultTypes({ live }: BaseContext): Promise<void> {
    const existing = await live.list(FederatedTypeConfig, { namespace });
    // Federation has run here before, so a type that is missing was disabled.
    if (existing.some(({ status }) => status)) return;
    for (const type of defaultTypeConfigs(namespace)) {
      if (!existing.some((it) => it.metadata.name === type.metadata.name))
        await live.create(FederatedTypeConfig, type);
    }
  }

  return defineController({
    name: 'kubefedconfig',
    for: installation.own(KubeFedConfig),
    // If there is no KubeFedConfig, this makes `gone` run and create it.
    triggers: [({ wake }) => wake(metadata)],
    // So does a type, which matters under `kubeloop plan`, where no trigger runs.
    watches: [{ ...installation.own(FederatedTypeConfig), wakeOn: [], keys: () => [metadata] }],
    async reconcile(config, ctx) {
      if (config.metadata.name !== configName) return;
      ctx.state(configHistory).hasExisted = true;
      const spec = withDefaults(options.config ?? config.spec);
      try {
        checkConfig(spec, config.spec);
      } catch (error) {
        ctx.event('Warning', 'InvalidConfig', messageOf(error));
        await reportFailure(ctx, config, { reason: 'InvalidConfig', message: messageOf(error) });
        throw new TerminalError(messageOf(error));
      }
      if (options.config ? !isDeepStrictEqual(spec, config.spec) : !isComplete(config.spec))
        await ctx.update(KubeFedConfig, { ...config, spec });
      await reportFailure(ctx, config, undefined);
    },
    async gone({ name }, ctx) {
      if (name !== configName) return;
      if (ctx.state(configHistory).hasExisted)
        return ctx.log.warn('the KubeFedConfig is gone; its settings stay in force');
      const spec = withDefaults(options.config ?? { scope: await defaultScope(ctx) });
      // Before the KubeFedConfig, so that a start which is cut short creates the rest the next time.
      if (options.defaultTypes) await createDefaultTypes(ctx);
      await ctx.create(KubeFedConfig, { metadata, spec }, { owner: false });
    },
  });
}
