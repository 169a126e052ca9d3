// The agent of a pulled member. It runs in that member, which is the runtime's own cluster, and has the
// federation's hub as its one other cluster. So it starts, elects a leader and repairs drift without the hub.

import { Namespace, Secret } from '../../../api/core/v1.js';
import {
  defineController,
  defineOperator,
  KubeloopError,
  TerminalError,
  type Controller,
  type Operator,
} from '../../../index.js';
import type { ClusterProvider } from '../../../providers/index.js';
import { messageOf } from '../../shared.js';
import { defaultNamespace } from '../api/names.js';
import { agentName } from '../api/work.js';
import {
  agentSettingsOf,
  issueToken,
  rejoinHint,
  renewalOf,
  timeToRenewal,
} from '../pull/agent-settings.js';
import { heartbeatController, kindsController, roomController } from './heartbeat.js';
import { hubName } from './hub.js';
import { ordersController } from './orders.js';

export interface AgentOptions {
  /** Where the agent's credential is, in its member. Default `kube-federation-system`. */
  readonly namespace?: string;
}

/** All of a member's Works are one cached kind, so they may take more than a member's default. */
const worksSizeLimit = 2 ** 30;

/** Timers stand still while a machine is suspended, and the token goes on ageing. */
const tokenCheckMs = 600_000;

/**
 * The operator that runs in a pulled member, and carries out the hub's orders there.
 * `kubeloop fed join --pull` gives it its credential.
 *
 * @example
 * ```ts
 * import { run } from 'kubeloop';
 * import { agentOperator } from 'kubeloop/federation';
 *
 * await run(agentOperator({ namespace: 'fleet-system' }));
 * ```
 */
export function agentOperator({ namespace = defaultNamespace }: AgentOptions = {}): Operator {
  return defineOperator({
    name: agentName,
    controllers: [membershipController(namespace), tokenController(namespace)],
    clusters: hubProvider(namespace),
    // The same rights as the hub's account has in a pushed member.
    rules: [
      { apiGroups: ['*'], resources: ['*'], verbs: ['*'] },
      { nonResourceURLs: ['*'], verbs: ['get'] },
    ],
  });
}

function credentialIn(namespace: string) {
  const fields = { 'metadata.name': agentName };
  return { kind: Secret, clusters: 'hub', namespaces: [namespace], fields, cache: 'full' } as const;
}

function hubProvider(namespace: string): ClusterProvider {
  return {
    name: 'hub',
    uses: [credentialIn(namespace)],
    async clusters(ctx) {
      const secret = await ctx.get(Secret, { namespace, name: agentName });
      if (secret)
        return [
          {
            name: hubName,
            connection: agentSettingsOf(secret).connection,
            sizeLimit: worksSizeLimit,
          },
        ];
      ctx.log.warn(
        `this cluster is no pulled member, since it has no Secret ${namespace}/${agentName}; run: kubeloop fed join NAME --pull`,
      );
      return [];
    },
  };
}

/** Keeps the controllers running for as long as the member has a credential that was made for it. */
function membershipController(namespace: string): Controller {
  return defineController({
    name: 'membership',
    for: { ...credentialIn(namespace), readOnly: true },
    backoff: { max: 10_000 },
    async reconcile(secret, ctx) {
      const settings = agentSettingsOf(secret);
      const { member, clusterId } = settings;
      if ((await ctx.live.get(Namespace, 'kube-system'))?.metadata.uid !== clusterId) {
        // No throw, since that would leave the controllers running.
        return ctx.log.error(
          `Secret ${namespace}/${agentName} was made for "${member}", which is another cluster than this one; delete it, or unjoin "${member}" with --force and join this cluster`,
        );
      }
      ctx.start(ordersController(namespace, settings));
      ctx.start(heartbeatController(settings));
      ctx.start(roomController(settings));
      ctx.start(kindsController(settings));
    },
  });
}

/** Replaces the token with a new one when it is due. The Secret keeps it across a restart. */
function tokenController(namespace: string): Controller {
  return defineController({
    name: 'token',
    for: credentialIn(namespace),
    backoff: { first: 1000, max: 60_000 },
    async reconcile(secret, ctx) {
      const settings = agentSettingsOf(secret);
      const hub = (await ctx.clusters())[0];
      if (hub?.state === 'forbidden') {
        throw new TerminalError(
          `the hub refuses the agent's token, which has expired or was revoked; ${rejoinHint(settings.member)}`,
        );
      }
      if (!settings.renewAt || !hub) return;
      const left = timeToRenewal(settings, ctx.now());
      if (left > 0) return ctx.requeueAfter(Math.min(left, tokenCheckMs));
      const issued = await issueToken(ctx.cluster(hubName).live, settings, ctx.now()).catch(
        (cause: unknown) => {
          throw new KubeloopError(`cannot renew the agent's token: ${messageOf(cause)}`, { cause });
        },
      );
      await ctx.patch(Secret, secret, renewalOf(secret, issued));
      ctx.requeueAfter(Math.min(Date.parse(issued.renewAt) - ctx.now().getTime(), tokenCheckMs));
    },
  });
}
