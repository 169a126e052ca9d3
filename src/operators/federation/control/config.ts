import { isDeepStrictEqual } from 'node:util';
import {
  defineController,
  TerminalError,
  type BaseContext,
  type Controller,
} from '../../../index.js';
import { KubeFedConfig, PropagatedVersion } from '../api/core.js';
import { configName } from '../api/names.js';
import { checkConfig, isComplete, withDefaults } from '../rules/config.js';
import { messageOf } from '../rules/errors.js';
import type { Installation } from './installation.js';

/** Creates the KubeFedConfig if there is none at the start, completes it, and reports its faults. */
export function configController(installation: Installation): Controller {
  const { namespace, options } = installation;
  const metadata = { namespace, name: configName };
  let hasExisted = false;

  async function defaultScope(ctx: BaseContext): Promise<string> {
    if (options.defaultScope) return options.defaultScope;
    if ((await ctx.live.list(PropagatedVersion, { namespace })).length === 0) return 'Cluster';
    // In cluster scope, objects with no FederatedNamespace would lose their copies.
    throw new TerminalError(
      `KubeFedConfig ${namespace}/${configName} is missing, and objects were propagated from that namespace, so the scope cannot be guessed; create it, or set DEFAULT_KUBEFED_SCOPE`,
    );
  }

  return defineController({
    name: 'kubefedconfig',
    for: installation.own(KubeFedConfig),
    triggers: [
      ({ wake }) => {
        hasExisted = false;
        wake(metadata);
      },
    ],
    async reconcile(config, ctx) {
      if (config.metadata.name !== configName) return;
      hasExisted = true;
      const spec = withDefaults(options.config ?? config.spec);
      try {
        checkConfig(spec, config.spec);
      } catch (error) {
        ctx.event('Warning', 'InvalidConfig', messageOf(error));
        throw new TerminalError(messageOf(error));
      }
      if (options.config ? !isDeepStrictEqual(spec, config.spec) : !isComplete(config.spec))
        await ctx.update(KubeFedConfig, { ...config, spec });
    },
    async gone({ name }, ctx) {
      if (name !== configName) return;
      if (hasExisted) return ctx.log.warn('the KubeFedConfig is gone; its settings stay in force');
      const spec = withDefaults(options.config ?? { scope: await defaultScope(ctx) });
      await ctx.create(KubeFedConfig, { metadata, spec }, { owner: false });
    },
  });
}
