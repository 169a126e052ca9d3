import { CustomResourceDefinition } from '../../../api/apiextensions/v1.js';
import { defineController, HUB, type Controller } from '../../../index.js';
import { agentName, MemberAgent, Work } from '../api/work.js';
import { readRoom } from '../binding/schedule-room.js';
import type { AgentSettings } from '../pull/agent-settings.js';
import { hubName } from './hub.js';

const probeTimeoutMs = 3000;

/** Beats for as long as the member's API server is healthy, and the agent can see its orders. */
export function heartbeatController({ namespace }: AgentSettings): Controller {
  const inHub = { clusters: 'members', namespaces: [namespace] } as const;
  return defineController({
    name: 'heartbeat',
    revision: namespace,
    for: { ...inHub, kind: MemberAgent, wakeOn: 'generation' },
    uses: [{ ...inHub, kind: Work, readOnly: true }],
    backoff: { first: 250, max: 3000 },
    async reconcile({ spec }, ctx) {
      ctx.requeueAfter(spec.heartbeatMilliseconds);
      const { live } = ctx.cluster(HUB, { timeout: probeTimeoutMs });
      await live.request('/healthz');
      const { gitVersion } = await live.request<{ gitVersion?: string }>('/version');
      await ctx.cluster(hubName).list(Work, { namespace, fields: { 'metadata.name': agentName } });
      const heartbeat = ctx.now().toISOString();
      await ctx.status({ heartbeat, kubernetesVersion: gitVersion, probe: spec.probe });
    },
  });
}

/** Reads the member's room when the hub asks. That lists every Pod, so it must not delay a beat. */
export function roomController({ namespace }: AgentSettings): Controller {
  return defineController({
    name: 'room',
    revision: namespace,
    for: { kind: MemberAgent, clusters: 'members', namespaces: [namespace], wakeOn: 'generation' },
    backoff: { first: 1000, max: 60_000 },
    async reconcile({ spec: { roomRequest }, status }, ctx) {
      if (roomRequest === status?.roomRequest) return;
      await ctx.status({ room: await readRoom(ctx.cluster(HUB).live), roomRequest });
    },
  });
}

/** Reports the member's CRDs, so that nothing is scheduled to it of a kind that it does not serve. */
export function kindsController({ namespace }: AgentSettings): Controller {
  return defineController({
    name: 'kinds',
    revision: namespace,
    for: { kind: MemberAgent, clusters: 'members', namespaces: [namespace], wakeOn: 'generation' },
    uses: [{ kind: CustomResourceDefinition, clusters: 'hub', transform: () => ({}) }],
    async reconcile(_agent, ctx) {
      const crds = await ctx.cluster(HUB).list(CustomResourceDefinition);
      await ctx.status({ crds: crds.map(({ metadata }) => metadata.name) });
    },
  });
}
