// Rights, members, proxies and broken connections, which need the real server.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { createClient, isForbidden, isUnreachable } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { Namespace, Node, Pod } from 'kubeloop/api/core/v1';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { workGrants } from '../../../src/deploy/permissions.js';
import { tcpProxy } from '../../support/proxies.js';
import { log, startPod } from '../container.js';
import { workload } from '../objects.js';
import { operatorOf, podEntry, runOnce } from './context.js';

export function access(site) {
  beforeEach(() => startPod(site));
  const clientOf = (connection) => {
    const client = createClient({ connection: { ...connection, namespace: site.namespace } });
    onTestFinished(() => client.close());
    return client;
  };
  const accountWith = (name, rules) =>
    site.cluster.addServiceAccount({ namespace: site.namespace, name, rules });

  test('the RBAC of subresources is enough for each call, with a token', async () => {
    await site.client.create(Deployment, workload({ replicas: 0 }));
    await site.settled();
    const results = [];
    const uses = [
      podEntry,
      { kind: Deployment, readOnly: true, subresources: ['scale', 'status'] },
    ];
    const operator = operatorOf(site, uses, async (ctx) => {
      const { host, port } = await ctx.portForward('a', 13);
      results.push((await ctx.exec('a', ['echo'])).stdout, await ctx.logs('a'));
      results.push((await ctx.exec('a', ['cat'], { stdin: 'in' })).stdout);
      results.push(await text(connect(port, host)), await ctx.evict('a'));
      await ctx.patch(
        Deployment,
        'a',
        { status: { collisionCount: 1 } },
        { subresource: 'status' },
      );
      await ctx.live.subresource(Deployment, 'a', 'scale', {
        method: 'PATCH',
        body: { spec: { replicas: 1 } },
      });
    });
    const as = await accountWith(
      'caller',
      workGrants(operator, 'hub').map(({ rule }) => rule),
    );
    expect((await runOnce(site, operator, { as })).failures).toEqual([]);
    expect(results).toEqual(['[]', log, 'in', 'hello', true]);
    expect((await site.client.get(Deployment, 'a')).spec.replicas).toBe(1);
  });

  test('a missing right is named, with the fix', async () => {
    const { client } = await accountWith('nobody', []);
    const error = await client.exec('a', ['echo']).catch((it) => it);
    expect(isForbidden(error)).toBe(true);
    expect(error.message).toContain("add 'exec' to the subresources");
  });

  test("a member's Pod is called in that member", async () => {
    await site.fake.client.create(Namespace, { metadata: { name: site.namespace } });
    let stdout;
    const operator = operatorOf(site, [podEntry], async (ctx) => {
      await expect(ctx.exec('a', ['echo'])).rejects.toThrow('not found');
      ({ stdout } = await ctx.cluster('east').exec('a', ['echo', 'east']));
    });
    const running = await runOnce(site, operator, { members: { east: site.cluster } }, site.fake);
    await running.settled();
    expect(stdout).toBe('["east"]');
  });

  test("calls go through the connection's proxy", async () => {
    const { port } = new URL(site.cluster.connection.server);
    const tunnels = [];
    const proxy = createServer().on('connect', (request, socket) => {
      tunnels.push(request.url);
      const upstream = connect(Number(port), '127.0.0.1');
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      socket
        .on('error', () => {})
        .pipe(upstream)
        .on('error', () => {})
        .pipe(socket);
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void proxy.close());
    const client = clientOf({
      ...site.cluster.connection,
      proxyUrl: `http://127.0.0.1:${proxy.address().port}`,
    });
    expect((await client.exec('a', ['echo'])).stdout).toBe('[]');
    expect((await client.exec('a', ['cat'], { stdin: 'in' })).stdout).toBe('in');
    const forward = await client.portForward('a', 7);
    forward.close();
    expect(tunnels).toEqual(Array(3).fill(`127.0.0.1:${port}`));
  });

  test('a lost connection is never taken for an end, and the command is not run again', async () => {
    const proxy = await tcpProxy(site.cluster.connection);
    onTestFinished(() => proxy.close());
    const client = clientOf(proxy.connection);
    const before = site.container.state.commands;
    const error = await client
      .exec('a', ['sleep'], { onStdout: proxy.reset, check: false })
      .catch((it) => it);
    expect(isUnreachable(error)).toBe(true);
    expect(error.message).toContain("the command's result is unknown");
    expect(site.container.state.commands).toBe(before + 1);

    const follow = async () => {
      for await (const line of client.logs('a', { follow: true }))
        if (line === 'four') proxy.reset();
    };
    expect(isUnreachable(await follow().catch((it) => it))).toBe(true);

    const { host, port } = await client.portForward('a', 7);
    const socket = connect(port, host).once('data', proxy.reset);
    socket.write('a');
    await expect(once(socket, 'end')).rejects.toThrow('ECONNRESET');
  });

  test("nor is the server's lost connection to the node", { timeout: 60_000 }, async () => {
    const { client } = site;
    const setPort = (Port) =>
      client.patch(
        Node,
        'stand-in',
        { status: { daemonEndpoints: { kubeletEndpoint: { Port } } } },
        { subresource: 'status' },
      );
    const { Port } = (await client.get(Node, 'stand-in')).status.daemonEndpoints.kubeletEndpoint;
    const proxy = await tcpProxy({ server: `https://127.0.0.1:${Port}` });
    await setPort(Number(new URL(proxy.connection.server).port));
    try {
      for (const stdin of [undefined, 'in']) {
        const onStdout = () => (proxy.close(), proxy.heal());
        await expect(client.exec('a', ['sleep'], { stdin, onStdout })).rejects.toThrow(
          "the command's result is unknown",
        );
      }
      const follow = async () => {
        for await (const line of client.logs('a', { follow: true }))
          if (line === 'four') proxy.close();
      };
      await expect(follow()).rejects.toThrow('the log broke off while its container runs');
    } finally {
      proxy.close();
      await setPort(Port);
    }
  });

  test('a caller that has ended its side gets a slow reply whole', async () => {
    const { host, port } = await site.client.portForward('a', 80);
    expect(await text(connect(port, host).end('request'))).toBe('slow reply');
  });

  test("a node that is down is reported without the command's arguments", async () => {
    const gone = await tcpProxy(site.cluster.connection);
    gone.close();
    const status = {
      addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
      daemonEndpoints: { kubeletEndpoint: { Port: Number(new URL(gone.connection.server).port) } },
    };
    await site.client.create(Node, { metadata: { name: 'down' }, status });
    const spec = { nodeName: 'down', containers: [{ name: 'a', image: 'a' }] };
    await site.client.create(Pod, { metadata: { name: 'b' }, spec });
    const { message } = await site.client.exec('b', ['login', 'hunter2']).catch((it) => it);
    expect(message).toContain('connection refused');
    expect(message).not.toContain('hunter2');
  });
}
