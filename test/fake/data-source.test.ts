import { readFileSync } from 'node:fs';
import { PersistentVolumeClaim } from 'kubeloop/api/core/v1';
import { admitDataSource } from 'kubeloop/populator';
import { startFakeCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { connect } from './support/http.js';

const cases = readFileSync(new URL('../cases/pvc-data-source.jsonl', import.meta.url), 'utf8')
  .trim()
  .split('\n')
  .map((line, i) => ({ ...JSON.parse(line), id: `case-${i}` }));

const claims = '/api/v1/namespaces/default/persistentvolumeclaims';
const plain = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
const claimOf = (name, spec) => ({ metadata: { name }, spec: { ...plain, ...spec } });
const allOff = { AnyVolumeDataSource: false, CrossNamespaceVolumeDataSource: false };
const allOn = { AnyVolumeDataSource: true, CrossNamespaceVolumeDataSource: true };
const sourcesOf = ({ spec: { dataSource, dataSourceRef } }) =>
  JSON.parse(JSON.stringify({ dataSource, dataSourceRef }, (_, value) => value ?? undefined));

let cluster;
let api;

beforeAll(async () => {
  cluster = await startFakeCluster();
  api = connect(cluster.connection);
});
afterAll(async () => {
  api.close();
  await cluster.stop();
});

// With the gates off, a read shows the fields as they are stored.
async function storedIn(name) {
  cluster.setFeatureGates(allOff);
  return sourcesOf((await api.get(`${claims}/${name}`)).body);
}

test.each(cases)('$name', async ({ id, gates, old, spec, stored, invalid }) => {
  expect(admitDataSource({ gates, spec, old })).toEqual({ stored, invalid });

  if (old) {
    cluster.setFeatureGates(old.dataSourceRef ? allOn : allOff);
    await api.post(claims, claimOf(id, old));
    expect(await storedIn(id)).toEqual(old);
  }
  cluster.setFeatureGates(gates);
  const { code, body } = await (old
    ? api.put(`${claims}/${id}`, claimOf(id, spec))
    : api.post(claims, claimOf(id, spec)));
  if (invalid) {
    expect(code).toBe(422);
    const causes = new Map(
      body.details.causes.map(({ field, reason: type }) => [field + type, { field, type }]),
    );
    expect([...causes.values()]).toEqual(invalid);
  } else {
    expect(code).toBe(old ? 200 : 201);
    expect(await storedIn(id)).toEqual(stored);
  }
});

test('a claim from before the gate shows both fields, and can be updated', async () => {
  const { client } = cluster;
  const source = { kind: 'PersistentVolumeClaim', name: 'source' };
  const both = { dataSource: source, dataSourceRef: source };
  cluster.setFeatureGates(allOff);
  expect(
    sourcesOf(await client.create(PersistentVolumeClaim, claimOf('early', { dataSource: source }))),
  ).toEqual({ dataSource: source });

  cluster.setFeatureGates({ AnyVolumeDataSource: true });
  const claim = await client.get(PersistentVolumeClaim, 'early');
  const [listed] = await client.list(PersistentVolumeClaim, { fields: 'metadata.name=early' });
  const watch = await api.watch(`${claims}?fieldSelector=metadata.name=early`);
  expect([claim, listed, (await watch.next()).object].map(sourcesOf)).toEqual([both, both, both]);
  const updated = await client.update(PersistentVolumeClaim, {
    ...claim,
    metadata: { ...claim.metadata, labels: { a: 'b' } },
  });
  expect([updated.metadata.labels, sourcesOf(updated)]).toEqual([{ a: 'b' }, both]);
});
