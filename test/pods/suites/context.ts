import { once } from 'node:events';
import { connect } from 'node:net';
import { defineController, defineOperator } from 'kubeloop';
import { ConfigMap, Pod } from 'kubeloop/api/core/v1';
import { startOperator } from 'kubeloop/testing';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { log, startPod } from '../container.js';

export const podEntry = {
  kind: Pod,
  readOnly: true,
  subresources: ['exec', 'log', 'portforward', 'eviction'],
};

/** An operator with one key, in the test's namespace. */
export function operatorOf({ namespace }, uses, work, options = {}) {
  const subject = { kind: ConfigMap, namespaces: [namespace], readOnly: true };
  const reconcile = (_, ctx) => work(ctx);
  const controllers = [
    defineController({ name: 'caller', for: subject, uses, reconcile, ...options }),
  ];
  return defineOperator({ name: 'caller', controllers });
}

export async function runOnce(site, operator, options = {}, hub = site.cluster) {
  const running = await startOperator(operator, hub, options);
  onTestFinished(() => running.stop());
  await hub.client.create(ConfigMap, { metadata: { namespace: site.namespace, name: 'a' } });
  await running.settled({ retry: false });
  return running;
}

export function context(site) {
  beforeEach(() => startPod(site));

  test("ports and followed logs end with their run, and a command is none of the operator's writes", async () => {
    const left = {};
    const operator = operatorOf(site, [podEntry], async (ctx) => {
      left.output = [(await ctx.exec('a', ['where'])).stdout, await ctx.logs({ name: 'a' })];
      left.ports = [await ctx.portForward('a', 7), await ctx.live.portForward('a', 7)];
      left.lines = ctx.logs('a', { follow: true, tailLines: 1 })[Symbol.asyncIterator]();
      await left.lines.next();
    });
    const { failures, writes, requests } = await runOnce(site, operator);
    expect({ failures, writes }).toEqual({ failures: [], writes: [] });
    expect(requests.map((it) => it.subresource).filter(Boolean)).toEqual([
      'exec',
      'log',
      'portforward',
      'portforward',
      'log',
    ]);
    expect(left.output).toEqual(['a main ', log]);
    for (const { host, port } of left.ports)
      await expect(once(connect(port, host), 'connect')).rejects.toThrow('ECONNREFUSED');
    await expect(left.lines.next()).rejects.toThrow('after its run ended');
    await expect.poll(() => site.container.state.connections).toBe(0);
  });

  test("a run's timeout ends its command", async () => {
    const operator = operatorOf(site, [podEntry], (ctx) => ctx.exec('a', ['sleep']), {
      timeout: 1000,
    });
    const { failures } = await runOnce(site, operator);
    expect(failures[0].error).toContain('timed out');
    await expect.poll(() => site.container.state.sleeping).toBe(0);
  });

  test('a failed command fails the run, even if nothing awaited it', async () => {
    const operator = operatorOf(site, [podEntry], (ctx) => void ctx.exec('a', ['exit', '2']));
    expect((await runOnce(site, operator)).failures[0].error).toContain('exited with 2');
  });

  test('a call that uses does not list is refused with the entry to add', async () => {
    const operator = operatorOf(site, [Pod], (ctx) => ctx.exec('a', ['echo']));
    const { failures, requests } = await runOnce(site, operator);
    expect(failures[0].error).toContain("add it: {kind: Pod, subresources: ['exec']}");
    expect(requests.filter((it) => it.subresource)).toEqual([]);
    expect(() => operatorOf(site, [{ kind: Pod, subresources: ['logs'] }], () => {})).toThrow(
      'a Pod has no subresource "logs"; it has attach',
    );
  });

  test('the run that evicts a Pod reads it as going', async () => {
    const seen = [];
    const operator = operatorOf(site, [podEntry], async (ctx) => {
      const pod = await ctx.get(Pod, 'a');
      if (seen.length === 0) seen.push(await ctx.evict(pod), await ctx.get(Pod, 'a'));
    });
    await runOnce(site, operator);
    expect(seen[0]).toBe(true);
    expect(seen[1] === undefined || 'deletionTimestamp' in seen[1].metadata).toBe(true);
  });
}
