import { resolveConnection } from '../../client/client.js';
import { parseLabels } from '../../objects/selectors.js';
import { workspaceInitOperator } from '../../operators/workspace-init/index.js';
import { isWorkspacePath, workspaceConnection } from '../../providers/kcp/addresses.js';
import { UsageError } from '../errors.js';
import { readFlag } from '../flag-value.js';
import type { Flags } from '../go-flags.js';
import { runFlags, runOptionsOf } from '../run-flags.js';
import type { Runnable } from '../runnable.js';

const flags = {
  'config-workspace': {
    type: 'string',
    isRequired: true,
    help: 'Required: the path or name of the workspace that holds targets and templates',
  },
  'init-target-selector': { type: 'string', help: 'Serve only InitTargets with these labels' },
  'watch-namespace': {
    ...runFlags['watch-namespace'],
    refusal: 'workspace-init fills whole workspaces; choose them with --init-target-selector',
  },
  'log-debug': { type: 'boolean', default: false, help: 'The same as --log-level=debug' },
  'log-format': { ...runFlags['log-format'], default: 'json', help: 'How logs are written' },
  'leader-elect': { ...runFlags['leader-elect'], aliases: ['enable-leader-election'] },
  'metrics-bind-address': {
    ...runFlags['metrics-bind-address'],
    default: '127.0.0.1:8085',
    aliases: ['metrics-address'],
  },
  'health-probe-bind-address': {
    ...runFlags['health-probe-bind-address'],
    default: '0',
    aliases: ['health-address'],
  },
} as const satisfies Flags;

export const runnable: Runnable<typeof flags> = {
  flags,
  describe: () => workspaceInitOperator(),
  async prepare(values, options) {
    if (options.shard)
      throw new UsageError('workspace-init cannot take --shard; use --leader-elect');
    const workspace = values['config-workspace'] ?? '';
    if (!isWorkspacePath(workspace)) {
      throw new UsageError(
        '--config-workspace must name the workspace that holds the InitTargets, such as root:config',
      );
    }
    const targetSelector = values['init-target-selector'] || undefined;
    readFlag('--init-target-selector', () => parseLabels(targetSelector));
    const connection = workspaceConnection(await resolveConnection(options), workspace);
    const { log } = values['log-debug']
      ? runOptionsOf({ ...values, 'log-level': 'debug' })
      : options;
    return {
      operator: workspaceInitOperator({ targetSelector }),
      options: { ...options, connection, log },
    };
  },
};
