import { readdirSync } from 'node:fs';
import fc from 'fast-check';
import { createLogger, isExpired, isForbidden, type Resource } from 'kubeloop';
import { Event, Pod } from 'kubeloop/api/core/v1';
import { startCluster, type RealCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { protobufType } from '../../src/client/formats.js';
import { pathOf } from '../../src/client/paths.js';
import { ListReader } from '../../src/client/protobuf/list.js';
import { Memo } from '../../src/client/protobuf/memo.js';
import { Undecodable } from '../../src/client/protobuf/wire.js';
import { Requester } from '../../src/client/requester.js';
import { stringifyJson } from '../../src/objects/json.js';
import { describeServer, everyApi } from '../support/describe-server.js';
import { randomObjects } from './random-objects.js';

const api = new URL('../../src/api/', import.meta.url);
const modules = readdirSync(api, { recursive: true, encoding: 'utf8' }).filter((it) =>
  it.endsWith('.ts'),
);
const builtIn: Resource[] = [];
for (const file of modules)
  builtIn.push(...Object.values<Resource>(await import(new URL(file, api).pathname)));
/** The rest are requests, and nothing stores them. */
const stored = builtIn.filter(({ kind }) => !/Review$|^(Binding|ComponentStatus)$/.test(kind));

const folders = {
  apiservices: 'apiregistration.k8s.io/apiservices',
  customresourcedefinitions: 'apiextensions.k8s.io/customresourcedefinitions',
  endpoints: 'services/endpoints',
  ingresses: 'ingress',
  nodes: 'minions',
  replicationcontrollers: 'controllers',
  services: 'services/specs',
};
const densities = [0, 30, 70, 100];

let cluster: RealCluster;
let requester: Requester;
let fill;
let served: string[];
beforeAll(async () => {
  cluster = await startCluster({
    apiServerFlags: [...everyApi, '--enable-priority-and-fairness=false'],
  });
  requester = new Requester(cluster.connection, { log: createLogger(), userAgent: 'test' });
  const { kinds, schemas } = await describeServer(cluster);
  served = kinds.map(({ group, version, kind }) => [group, version, kind].join());
  fill = randomObjects(schemas, fc.readConfigureGlobal().seed!);
});
afterAll(async () => {
  requester?.close();
  await cluster?.stop();
});

/** Straight into etcd, since validation would let few fields be set at once. */
async function store(kind: Resource, name: string, object) {
  const namespace = kind.scope === 'Namespaced' ? 'default' : undefined;
  const metadata = { ...object.metadata, name, namespace, uid: name, resourceVersion: undefined };
  // The server's own controllers would finish a deletion.
  if (!namespace) delete metadata.deletionTimestamp;
  const key = ['/registry', folders[kind.plural] ?? kind.plural, namespace, name]
    .filter(Boolean)
    .join('/');
  const value = stringifyJson({
    ...object,
    apiVersion: kind.apiVersion,
    kind: kind.kind,
    metadata,
  });
  await cluster.postToEtcd('/v3/kv/put', {
    key: btoa(key),
    value: Buffer.from(value).toString('base64'),
  });
}

async function listBytes(kind: Resource, query = {}): Promise<Buffer> {
  const request = { method: 'GET', path: pathOf(kind, {}), query, action: { verb: 'list' } };
  const headers = { accept: protobufType };
  return (await requester.send({ ...request, headers, readStatus: () => undefined }))
    .body as Buffer;
}

async function listJson(kind: Resource, query = {}) {
  const list = await cluster.client.request(pathOf(kind, {}), { query });
  const type = { kind: kind.kind, apiVersion: kind.apiVersion };
  const items = structuredClone(list.items);
  // Servers from 1.35 leave this empty list out, and so does the decoder.
  for (const { spec } of kind.kind === 'ResourceSlice' ? items : [])
    if (spec.devices === null) delete spec.devices;
  return { ...list, items: items.map((it) => ({ ...type, ...it })) };
}

test.for(stored.map((kind) => [`${kind.apiVersion} ${kind.kind}`, kind] as const))(
  'random objects of %s are the same by protobuf and by JSON',
  async ([, kind], { skip }) => {
    skip(
      !served.includes([kind.group, kind.version, kind.kind].join()),
      'this server is of another version',
    );
    const before = await listJson(kind);
    const names = densities.map((density) => `${kind.group}-${kind.version}-${density}`);
    for (const [at, name] of names.entries()) await store(kind, name, fill(kind, densities[at]));

    const json = await listJson(kind);
    expect(json.items.map((it) => it.metadata.name)).toEqual(expect.arrayContaining(names));
    const { resourceVersion } = json.metadata;
    const bytes = await listBytes(kind, { resourceVersion, resourceVersionMatch: 'Exact' });
    const decoded = [...new ListReader({ memo: new Memo() }).push(bytes, true)];
    expect(decoded).toEqual(json.items);
    // Down to the order of the fields, for those who hash what they read.
    expect(stringifyJson(decoded)).toBe(stringifyJson(json.items));

    const byVersion = new Map(json.items.map((it) => [it.metadata.resourceVersion, it]));
    const awaited = new Set(names);
    for await (const event of cluster.client.watch(kind, before.metadata)) {
      const same =
        event.type !== 'BOOKMARK' && byVersion.get(event.object.metadata.resourceVersion);
      if (!same) continue;
      expect(event.object).toEqual(same);
      if (awaited.delete(same.metadata.name) && awaited.size === 0) break;
    }
    expect([...awaited]).toEqual([]);
  },
);

test('the client asks for protobuf, and equal parts of objects are one', async () => {
  const spec = { containers: [{ name: 'web', image: 'nginx' }] };
  await store(Pod, 'twin-1', { metadata: { labels: { twin: 'yes' } }, spec });
  await store(Pod, 'twin-2', { metadata: { labels: { twin: 'yes' } }, spec });
  const [one, two] = await cluster.client.list(Pod, { labels: 'twin', pageSize: 1 });
  expect([one!.metadata.name, two!.metadata.name]).toEqual(['twin-1', 'twin-2']);
  expect(one!.spec).toBe(two!.spec);
  expect(Object.isFrozen(one!.spec!.containers[0])).toBe(true);

  const [partial] = await cluster.client.list(Pod, { labels: 'twin', metadataOnly: true });
  expect(partial).toEqual({ apiVersion: 'v1', kind: 'Pod', metadata: one!.metadata });
  expect(partial!.metadata.labels).toBe(one!.metadata.labels);
});

test('a refusal in protobuf has its reason and its words', async () => {
  const { client } = await cluster.addUser({ name: 'nobody' });
  const error = await client.list(Pod).catch((error) => error);
  expect(error).toSatisfy(isForbidden);
  expect(error.message).toContain('User "nobody" cannot list resource "pods"');
  const revision = (await listJson(Event)).metadata.resourceVersion;
  await cluster.postToEtcd('/v3/kv/compaction', { revision });
  const watching = cluster.client.watch(Event, { resourceVersion: '1' });
  await expect(watching[Symbol.asyncIterator]().next()).rejects.toSatisfy(isExpired);
});

test('damaged bytes are refused or decoded, and the same with a memo as without', async () => {
  await store(Pod, 'fuzzed', fill(Pod, 40));
  const whole = await listBytes(Pod, { fieldSelector: 'metadata.name=fuzzed' });
  const memo = new Memo();
  const outcome = (bytes: Buffer, options) => {
    try {
      return stringifyJson([...new ListReader(options).push(bytes, true)]);
    } catch (error) {
      if (error instanceof Undecodable) return undefined;
      throw error;
    }
  };
  const place = fc.noBias(fc.nat(whole.length - 1));
  const edits = fc.array(fc.tuple(place, fc.nat(255)), { minLength: 1, maxLength: 3 });
  const outcomes = new Set<boolean>();
  fc.assert(
    fc.property(edits, fc.option(place, { freq: 2 }), (edits, cut) => {
      const bytes = Buffer.from(whole.subarray(0, cut === null || cut % 4 ? undefined : cut));
      for (const [at, byte] of edits) bytes[at] = byte;
      const plain = outcome(bytes, {});
      outcomes.add(plain === undefined);
      return outcome(bytes, { memo }) === plain;
    }),
    { numRuns: Number(process.env.RUNS ?? 2000) },
  );
  expect(outcomes.size).toBe(2);
});
