import { execFile } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { mkdtemp } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { ApiError, createClient, defineOperator, defineResource } from 'kubeloop';
import { ValidatingWebhookConfiguration } from 'kubeloop/api/admissionregistration/v1';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { ConfigMap, Secret } from 'kubeloop/api/core/v1';
import { startFakeCluster, wireWebhooks } from 'kubeloop/testing';
import { defineMutatingWebhook, defineValidatingWebhook } from 'kubeloop/webhook';
import { describe, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { createAuthority, issueCertificate } from '../../src/support/certificates.js';
import { configurationsOf } from '../../src/webhook/configuration.js';
import { get, never, recordingLog } from '../runtime-services/helpers.js';
import { useCluster } from '../runtime-services/rig.js';
import { balancer, serve, volumes, writePair } from './fixtures.js';

const rig = useCluster();
const base64 = (text) => Buffer.from(text).toString('base64');

async function inMemory() {
  const cluster = await startFakeCluster();
  onTestFinished(() => cluster.stop());
  return cluster;
}
const clusters = [
  ['a real', () => rig.cluster],
  ['an in-memory', inMemory],
];

test('kubectl names the object that a webhook calls invalid, and says why', async () => {
  const { cluster } = rig;
  const causes = [{ reason: 'FieldValueInvalid', field: 'data.at', message: 'is no time' }];
  const validate = ({ data }) => {
    const status = { code: 422, reason: 'Invalid', causes: data ? causes : [] };
    throw new ApiError('it needs a time', status);
  };
  const webhook = defineValidatingWebhook({ for: ConfigMap, labels: 'timed', validate });
  const operator = defineOperator({ name: 'times', controllers: [], webhooks: [webhook] });
  await serve(operator, cluster.client, await wireWebhooks(cluster, operator));
  const create = (data?) =>
    new Promise((resolve) => {
      const args = ['--kubeconfig', cluster.kubeconfig, 'create', '--dry-run=server', '-f-'];
      const metadata = { name: 'alarm', namespace: 'kube-public', labels: { timed: 'yes' } };
      execFile(cluster.kubectl, args, (_error, _out, said) => resolve(said.trim())).stdin!.end(
        JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data }),
      );
    });
  await expect
    .poll(() => create({ at: 'x' }), { timeout: 20_000 })
    .toBe('The ConfigMap "alarm" is invalid: data.at: is no time');
  expect(await create()).toMatch(/^The ConfigMap "alarm" is invalid: .*it needs a time$/);
});

test.each(clusters)(
  '%s server asks the webhooks, and shows their verdicts and warnings',
  async (_, start) => {
    const cluster = await start();
    const Order = defineResource({
      group: 'example.com',
      version: 'v1',
      kind: 'Order',
      plural: 'orders',
      scope: 'Namespaced',
      spec: z.looseObject({ count: z.int(), by: z.string().optional() }),
    });
    const calls = [];
    const operator = defineOperator({
      name: 'orders',
      controllers: [],
      webhooks: [
        defineMutatingWebhook({
          for: Order,
          mutate(order, ctx) {
            order.spec.by ??= ctx.user.groups[0];
          },
        }),
        defineValidatingWebhook({
          for: Order,
          operations: ['CREATE', 'UPDATE', 'DELETE'],
          subresources: ['status'],
          labels: '!unchecked',
          async validate(order, { operation, subresource, dryRun, oldObject, live, warn }) {
            calls.push([operation, subresource, dryRun, oldObject?.spec.count]);
            const stock = await live.get(ConfigMap, { namespace: 'default', name: 'stock' });
            if (order.spec.count > Number(stock?.data?.count)) throw new Error('not in stock');
            if (order.spec.count === 0) warn('nothing is ordered');
          },
        }),
      ],
    });
    await serve(operator, cluster.client, await wireWebhooks(cluster, operator));
    const { log, lines } = recordingLog();
    const client = createClient({ connection: cluster.connection, log });
    onTestFinished(() => client.close());
    await client.create(ConfigMap, { metadata: { name: 'stock' }, data: { count: '5' } });

    const metadata = { name: 'a' };
    const spec = { count: 1, unknown: { big: 2n ** 63n - 1n } };
    expect((await client.create(Order, { metadata, spec })).spec).toEqual({
      ...spec,
      by: 'system:masters',
    });
    await expect(client.patch(Order, 'a', { spec: { count: 6 } })).rejects.toMatchObject({
      code: 403,
      message: expect.stringContaining('denied the request: not in stock'),
    });
    await client.patch(Order, 'a', { spec: { count: 0 } }, { dryRun: true });
    expect(JSON.stringify(lines)).toContain('nothing is ordered');
    await client.patch(Order, 'a', { status: { a: 1 } }, { subresource: 'status' });
    await client.create(Order, {
      metadata: { name: 'b', labels: { unchecked: '' } },
      spec: { count: 9 },
    });
    await client.delete(Order, 'a');
    expect(calls).toEqual([
      ['CREATE', undefined, false, undefined],
      ['UPDATE', undefined, false, 1],
      ['UPDATE', undefined, true, 1],
      ['UPDATE', 'status', false, 1],
      ['DELETE', undefined, false, 1],
    ]);

    await wireWebhooks(cluster, { ...operator, webhooks: [] });
    expect(await client.get(ValidatingWebhookConfiguration, 'orders')).toBeUndefined();
  },
);

test.each(clusters)('%s server converts between versions', async (_, start) => {
  const cluster = await start();
  const { V1, V3, conversion } = volumes('example.com');
  const operator = defineOperator({ name: 'volumes', controllers: [], webhooks: [conversion] });
  await serve(operator, cluster.client, await wireWebhooks(cluster, operator));
  await cluster.client.create(V3, { metadata: { name: 'a' }, spec: { megabytes: 2000 } });
  expect((await cluster.client.get(V1, 'a')).spec).toEqual({ size: '2G' });
  expect(await cluster.client.list(V3)).toMatchObject([{ spec: { megabytes: 2000 } }]);
});

/** An operator that checks the ConfigMaps of a new namespace, registered behind a balancer. */
async function guarded(name, { caBundle, more = [] } = {}) {
  const [namespace, home] = [await rig.namespace(), await rig.namespace()];
  let seen = 0;
  const webhook = defineValidatingWebhook({
    for: ConfigMap,
    namespaces: [namespace],
    validate: () => {
      seen++;
    },
  });
  const operator = defineOperator({ name, controllers: [], webhooks: [webhook, ...more] });
  const replicas = [];
  const service = await balancer(() =>
    replicas.filter((one) => !one.problem()).map(({ address }) => address),
  );
  const [configuration] = configurationsOf(operator, {
    namespace: home,
    url: `https://${service.address}`,
    caBundle,
  });
  await rig.admin.create(ValidatingWebhookConfiguration, configuration);
  /** Resolves to true if the webhook was asked, and throws if it could not be. */
  const admit = async () => {
    const before = seen;
    await rig.admin.create(ConfigMap, { metadata: { namespace, name: 'a' } }, { dryRun: true });
    return seen > before;
  };
  return {
    operator,
    service,
    replicas,
    admit,
    secret: { namespace: home, name: `${name}-webhook-cert` },
    async start(count, options = { hosts: ['127.0.0.1'] }) {
      const started = await Promise.all(
        Array.from({ length: count }, () => serve(operator, rig.admin, options, home)),
      );
      replicas.push(...started);
      await expect.poll(() => started.flatMap((one) => one.problem() ?? [])).toEqual([]);
      await expect.poll(admit).toBe(true);
    },
    /** Admits, each time on a new connection, until the condition holds. Gives the count. */
    async admitUntil(done) {
      let count = 0;
      do {
        await service.hangUp();
        expect(await admit()).toBe(true);
      } while (++count < 10 || !(await done()));
      return count;
    },
    async trusted() {
      const { webhooks } = await rig.admin.get(ValidatingWebhookConfiguration, name);
      const bundle = Buffer.from(webhooks[0].clientConfig.caBundle ?? '', 'base64').toString();
      return bundle.match(/-----BEGIN[^]*?END CERTIFICATE-----\n/g) ?? [];
    },
  };
}

test('a certificate on disk is replaced, and no admission fails', async () => {
  const authority = await createAuthority({ commonName: 'test' });
  const certDir = await mkdtemp(join(dirname(rig.cluster.kubeconfig), 'certs-'));
  await writePair(certDir, authority, 'first');
  const guard = await guarded('files', { caBundle: base64(authority.certificate) });
  await guard.start(1, { certDir });
  const served = async () => (await get(`https://${guard.replicas[0].address}`)).subject;
  expect(await served()).toBe('first');
  await Promise.all([
    guard.admitUntil(async () => (await served()) === 'second'),
    writePair(certDir, authority, 'second'),
  ]);
  expect(await guard.admitUntil(() => true)).toBe(10);
});

describe('self-issued certificates', () => {
  const updates = (replica) => replica.find('Updated current TLS certificate').length;

  /** Stores a certificate that lasts for seconds, so that its whole life can be watched. */
  async function seed({ secret, operator }, lifetime) {
    const authority = await createAuthority({ commonName: 'old authority', lifetime });
    const hosts = ['127.0.0.1', `${operator.name}-webhook.${secret.namespace}.svc`];
    const options = { commonName: 'old', hosts, usage: 'server', notBefore: new Date(), lifetime };
    const { certificate, key } = await issueCertificate(authority, options);
    const stringData = { 'tls.crt': certificate, 'tls.key': key, 'ca.crt': authority.certificate };
    await rig.admin.create(Secret, { metadata: secret, stringData });
    return authority.certificate;
  }

  test('replicas that start together agree on one, and then write nothing', async () => {
    const guard = await guarded('together');
    await guard.start(3);
    expect(guard.replicas.map(updates)).toEqual([1, 1, 1]);
    expect(await guard.trusted()).toHaveLength(1);
    const versions = async () =>
      [
        await rig.admin.get(Secret, guard.secret),
        await rig.admin.get(ValidatingWebhookConfiguration, 'together'),
      ].map(({ metadata }) => metadata.resourceVersion);
    const before = await versions();
    await guard.start(1);
    await guard.admitUntil(() => true);
    expect(await versions()).toEqual(before);
    const lines = guard.replicas.flatMap(({ lines }) => lines);
    expect(lines.filter(({ level }) => ['warn', 'error'].includes(level))).toEqual([]);
    expect(JSON.stringify(lines)).not.toMatch(/PRIVATE KEY|LS0tLS1CRUdJTi/);
  });

  test('are rotated under three replicas, and no admission fails', async () => {
    const guard = await guarded('rotating');
    const old = await seed(guard, 12_000);
    await guard.start(3);
    expect(await guard.trusted()).toEqual([old]);
    const count = await guard.admitUntil(async () => !(await guard.trusted()).includes(old));
    expect(count).toBeGreaterThan(20);
    expect(guard.replicas.map(updates)).toEqual([2, 2, 2]);
    expect(await guard.trusted()).toHaveLength(1);
  });

  test('an authority that is injected late still gets time to spread before it is served', async () => {
    const guard = await guarded('delayed');
    const other = { ...guard, secret: { ...guard.secret, name: 'other' } };
    await seed(guard, 60_000);
    await seed(other, 60_000);
    const { data } = await rig.admin.get(Secret, other.secret);
    const next = Object.fromEntries(Object.entries(data).map(([key, it]) => [`next-${key}`, it]));
    const changed = base64(new Date(Date.now() - 3_600_000).toISOString());
    await rig.admin.patch(Secret, guard.secret, { data: { ...next, changed } });
    const started = Date.now();
    await guard.start(1);
    await guard.admitUntil(() => updates(guard.replicas[0]) === 2);
    const switched = atob((await rig.admin.get(Secret, guard.secret)).data.changed);
    // A twentieth of this certificate's life.
    expect(Date.parse(switched) - started).toBeGreaterThan(2900);
  });

  test('a deleted Secret is replaced, and no admission fails', async () => {
    const guard = await guarded('deleted');
    const old = await seed(guard, 60_000);
    await guard.start(2);
    await rig.admin.delete(Secret, guard.secret);
    await guard.admitUntil(() => guard.replicas.every((replica) => updates(replica) === 2));
    expect(await guard.trusted()).toEqual([old, expect.any(String)]);
  });

  test('a replica that needs another name gets it added', async () => {
    const guard = await guarded('names');
    await seed(guard, 60_000);
    await guard.start(1);
    await guard.start(1, { hosts: ['localhost', '::1'] });
    const { data } = await rig.admin.get(Secret, guard.secret);
    const certificate = new X509Certificate(Buffer.from(data['tls.crt'], 'base64'));
    expect([certificate.checkHost('localhost'), certificate.checkIP('127.0.0.1')]).toEqual([
      'localhost',
      '127.0.0.1',
    ]);
  });

  test.each([
    ['expired', (guard) => seed(guard, 1)],
    [
      'damaged',
      ({ secret }) =>
        rig.admin.create(Secret, { metadata: secret, stringData: { 'tls.crt': 'x' } }),
    ],
  ])('an %s one is replaced at the start', async (name, spoil) => {
    const guard = await guarded(name);
    await spoil(guard);
    await guard.start(1);
    expect(await guard.admit()).toBe(true);
  });

  test('a caBundle is injected when its object comes, and repaired when it is spoiled', async () => {
    const { V2, conversion } = volumes('late.example.com');
    const guard = await guarded('repair', { more: [conversion] });
    await guard.start(1);
    expect(guard.replicas[0].find('Conversion is not enabled')).toMatchObject([
      { group: 'late.example.com', version: 'v2', kind: 'Volume' },
    ]);
    const bundle = await guard.trusted();
    // This sets another authority in the configuration and in the CRD.
    await wireWebhooks(rig.cluster, guard.operator, { address: guard.service.address });
    await expect.poll(() => guard.trusted()).toEqual(bundle);
    const conversionOf = async () =>
      (await rig.admin.get(CustomResourceDefinition, 'volumes.late.example.com')).spec.conversion;
    await expect
      .poll(async () => (await conversionOf()).webhook.clientConfig.caBundle)
      .toBe(base64(bundle.join('')));
    const volume = { metadata: { generateName: 'a' }, spec: { gigabytes: 1 } };
    await expect.poll(() => rig.admin.create(V2, volume)).toMatchObject({ spec: volume.spec });
  });

  test("another installation's configuration is left alone", async () => {
    const guard = await guarded('foreign');
    const replica = await serve(guard.operator, rig.admin, {}, guard.secret.namespace);
    await expect.poll(replica.problem).toBeUndefined();
    expect(replica.find('Webhooks are not registered')[0].error).toMatch(
      /does not call foreign-webhook\./,
    );
    expect(await guard.trusted()).toEqual([]);
  });

  test('missing rights are the reason for not being ready', async () => {
    const guard = await guarded('powerless');
    const token = await rig.token(guard.secret.namespace, 'nobody');
    const client = createClient({
      connection: { ...rig.cluster.connection, credentials: { token } },
    });
    onTestFinished(() => client.close());
    const replica = await serve(guard.operator, client, {}, guard.secret.namespace);
    await expect.poll(replica.problem).toMatch(/grant the verb "get" on "secrets"/);
    await replica.close(never);
  });
});
