import { fixedClusters } from 'kubeloop/clusters';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { HUB, isTimedOut } from 'kubeloop';
import { ConfigMap, ServiceAccount } from 'kubeloop/api/core/v1';
import { expect, onTestFinished, test } from 'vitest';
import { ofConfigMaps, running } from '../controller/rig.js';
import { fake, observer, operate } from './rig.js';

test.each([
  ['east', 'list'],
  ['east', 'apply'],
  [HUB, 'apply'],
] as const)('a timeout in cluster "%s" cancels the %s that hangs', async (cluster, verb) => {
  const errors: unknown[] = [];
  const { put, operator } = await running(
    [
      ofConfigMaps({
        uses: [ServiceAccount],
        reconcile: ({ metadata: { name } }, ctx) =>
          ctx
            .cluster(cluster, { timeout: 200 })
            .apply(ServiceAccount, { metadata: { name } })
            .catch((error) => errors.push(error)),
      }),
    ],
    { members: { east: await fake() } },
  );
  await operator.settled();
  const hang = operator.faults.delay({ verb, cluster, kind: ServiceAccount }, Infinity);
  const putting = put('a');
  await expect.poll(() => operator.failures).toMatchObject([{ name: 'a' }]);
  expect(isTimedOut(errors[0])).toBe(true);
  expect(String(errors[0])).toMatch(/cannot use .+: no answer within the timeout of 200ms/);
  hang.remove();
  await putting;
  await operator.settled();
  expect(operator.failures).toEqual([]);
});

test.each([
  ['timeout', () => ({ timeout: 100 })],
  ['signal', () => ({ signal: AbortSignal.timeout(100) })],
])('a run that catches its %s prunes nothing', async (_option, limit) => {
  const { client, put, operator } = await running([
    ofConfigMaps({
      uses: [ServiceAccount],
      prune: true,
      async reconcile({ data }, ctx) {
        const hub = ctx.cluster(HUB, data ? limit() : {});
        try {
          await hub.live.list(ConfigMap);
          await hub.apply(ServiceAccount, { metadata: { name: 'child' } });
        } catch {
          // Goes on without the child.
        }
      },
    }),
  ]);
  await put('a');
  operator.faults.delay({ verb: 'list', kind: ConfigMap }, Infinity);
  await put('a', { limited: 'yes' });
  expect(operator.failures).toMatchObject([{ name: 'a' }]);
  expect(await client.get(ServiceAccount, 'child')).toBeDefined();
});

test.each([0, -1, NaN, '5s'])('a timeout of %s is refused', async (timeout) => {
  const { put, operator } = await running([
    ofConfigMaps({ reconcile: (_, ctx) => ctx.cluster(HUB, { timeout }) }),
  ]);
  await put('a');
  expect(operator.failures[0]?.error).toContain('must be a number of milliseconds above 0');
});

test('a member is not taken for unreachable while the process is too busy to read its answer', async () => {
  const hub = await fake();
  const member = createServer((_request, response) => response.end('{}'));
  // Longer than a probe's deadline, as a thousand TLS handshakes take.
  member.once('request', () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3100));
  await once(member.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => member.close().closeAllConnections());
  const connection = { server: `http://127.0.0.1:${member.address().port}` };
  const seen = observer();
  const clusters = fixedClusters([{ name: 'east', connection }]);
  const { errors } = operate(hub, { controllers: [seen.controller], clusters });
  await expect.poll(seen.states).toEqual({ east: 'ready' });
  expect(errors()).toEqual([]);
});
