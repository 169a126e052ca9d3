// A hub and three members for `policy-model.slow.test.ts`, with one clock and links that can be cut.
// The model is told of each write as a server stores it, so it sees them all, in their true order.
import type { AddressInfo } from 'node:net';
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { createClient } from 'kubeloop';
import { Namespace } from 'kubeloop/api/core/v1';
import { agentOperator } from 'kubeloop/federation';
import { installCrds } from 'kubeloop/testing';
import { onTestFinished } from 'vitest';
import { createListener } from '../../src/testing/fake/http/listener.js';
import { FakeServer } from '../../src/testing/fake/server.js';
import { work } from '../../src/testing/operator/activity.js';
import { Harness } from '../../src/testing/operator/harness.js';
import { memberNames, PolicyModel, tickMs } from './policy-model.js';
import { addNode } from './policy-rig.js';
import { federateNamespace, install, join, joinPulled, ownCrds, withoutWebhooks } from './rig.js';

/** One way to reach a server. */
async function linkTo(server: FakeServer) {
  let isCut = false;
  const listener = createListener((request, response) =>
    isCut ? request.socket.destroy() : server.handle(request, response),
  );
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => listener.close().closeAllConnections());
  return {
    connection: { server: `http://127.0.0.1:${(listener.address() as AddressInfo).port}` },
    cut(value: boolean) {
      isCut = value;
      if (isCut) listener.closeAllConnections();
    },
  };
}

async function startServer(observe) {
  const server = await FakeServer.create();
  server.cluster.store.observe(({ before, after }) => observe(before, after));
  const { connection } = await linkTo(server);
  const client = createClient({ connection });
  onTestFinished(() => (client.close(), server.close()));
  return { server, connection, client };
}

async function run(operator, cluster): Promise<Harness> {
  const harness = new Harness(operator, cluster, { installCrds: false, timeout: 90_000 });
  await harness.start();
  onTestFinished(() => harness.stop('kill'));
  return harness;
}

export async function startWorld(pulled: readonly string[]) {
  let operator: Harness | undefined;
  const model = new PolicyModel(() => operator?.clock!.date().getTime() ?? Date.now());
  const hub = await startServer((before, after) => model.hubChanged(before, after));
  const host = hub.client;
  await installCrds(host, ownCrds([], { policies: true }));
  const config = {
    clusterHealthCheck: { period: `${tickMs}ms`, timeout: '3s', failureThreshold: 2 },
    controllerDuration: { unavailableDelay: `${3 * tickMs}ms` },
  };
  await install(host, { config, types: [] });
  await federateNamespace(host, 'shop');
  await host.create(Namespace, { metadata: { name: 'lab' } });

  const members = {};
  const agents = new Map<string, Harness>();
  for (const name of memberNames) {
    const member = await startServer((before, after) => model.memberChanged(name, before, after));
    const link = await linkTo(pulled.includes(name) ? hub.server : member.server);
    members[name] = { ...member, link };
    await member.client.create(Namespace, { metadata: { name: 'lab' } });
    await addNode(member.client);
    if (pulled.includes(name)) await joinPulled(hub, name, member, {}, link.connection);
    else await join(host, name, link.connection);
  }
  const startAgent = async (name) => agents.set(name, await run(agentOperator, members[name]));
  for (const name of pulled) await startAgent(name);
  operator = await run(() => withoutWebhooks({ policies: true }), hub);
  const all = () => [...agents.values(), operator];

  /**
   * Waits until nothing runs, and no event has come for three turns of the event loop, which the servers
   * share. The kit's own wait lists every cache, and would be most of this test's time.
   */
  async function settle() {
    const news = () => all().reduce((sum, { counts }) => sum + counts.activity, 0);
    const busy = () => all().flatMap((it) => [it.ownWork(), ...it.replicas.map(work)].flat());
    const end = Date.now() + 60_000;
    for (let quiet = 0, before = news(); quiet < 3; before = news()) {
      await setTimeout(quiet === 0 ? 8 : 1);
      quiet = before === news() && busy().length === 0 ? quiet + 1 : 0;
      if (Date.now() > end) model.verify([`the fleet does not settle: ${busy().join('; ')}`]);
    }
  }

  return {
    model,
    host,
    members,
    agents,
    operator,
    pulled,
    startAgent,
    settle,
    /** Tries the links again that were cut, which the runtime would do on real timers. */
    reconnect: () => Promise.all(all().map((it) => it.wait({}, (by) => by.waitUntilIdle()))),
    /** One period of the health check. The agents beat before the hub listens. */
    async tick() {
      for (const group of [[...agents.values()], [operator]]) {
        for (const { clock } of group) clock!.moveTo(clock!.now() + tickMs);
        model.note();
        await settle();
      }
    },
  };
}
