import { agentOperator } from '../../operators/federation/index.js';
import { defaultNamespace } from '../../operators/federation/tools.js';
import { UsageError } from '../errors.js';
import type { Flags } from '../go-flags.js';
import { runFlags } from '../run-flags.js';
import type { Runnable } from '../runnable.js';
import { klogFlags } from './klog-flags.js';
import { systemNamespaceOf } from './system-namespace.js';

const flags = {
  'kubefed-namespace': {
    type: 'string',
    deployment: 'derived',
    help: `The system namespace, where join put the credential. Without it, ${defaultNamespace}`,
  },
  'leader-elect': { ...runFlags['leader-elect'], default: true },
  'watch-namespace': {
    ...runFlags['watch-namespace'],
    refusal: 'the hub decides which namespaces a member gets',
  },
  ...klogFlags,
} as const satisfies Flags;

export const runnable: Runnable<typeof flags> = {
  flags,
  describe: ({ namespace }) => agentOperator({ namespace }),
  deployment(values, given) {
    const namespace = systemNamespaceOf(given, values['kubefed-namespace']);
    return {
      namespace,
      args: [`--kubefed-namespace=${namespace}`],
      operator: agentOperator({ namespace }),
    };
  },
  prepare(values, options) {
    if (options.shard) throw new UsageError('the agent elects a leader, and cannot take --shard');
    const namespace = values['kubefed-namespace'] || defaultNamespace;
    const given = typeof options.leaderElection === 'object' ? options.leaderElection : {};
    const election = { ...given, namespace: given.namespace ?? namespace };
    return {
      operator: agentOperator({ namespace }),
      options: { ...options, leaderElection: options.leaderElection && election },
    };
  },
};
