import { startCluster, startFakeCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { kinds } from './differential/kinds.js';
import { lifeOf, samples } from './differential/samples.js';
import { compareSequence, findDifference, sendToBoth } from './differential/sequence.js';
import { sideOf } from './differential/side.js';
import { connect } from './support/http.js';
import { widgetCrd } from './support/widget.js';

const firstSeed = Number(process.env.DIFFERENTIAL_SEED ?? 0);
const sequences = Number(process.env.DIFFERENTIAL_SEQUENCES ?? 200);

let clusters = [];
let apis = [];

// Controllers act in their own time, so neither server has any here. The contract suite has them.
beforeAll(async () => {
  clusters = [await startCluster({ crds: [widgetCrd] })];
  clusters.push(await startFakeCluster({ crds: [widgetCrd], controllers: [] }));
  apis = clusters.map(({ connection }) => connect(connection));
});

afterAll(async () => {
  for (const api of apis) api.close();
  await Promise.all(clusters.map((cluster) => cluster.stop()));
});

test(
  `${sequences} random sequences of 30 requests go alike`,
  { timeout: 1500 * sequences },
  async () => {
    const seeds = Array.from({ length: sequences }, (_, i) => firstSeed + i).values();
    const outcomes = new Set();
    const differences = [];
    const compare = (seed, attempt) =>
      compareSequence(apis, seed, `seed-${seed}-${attempt}`, 30, (outcome) =>
        outcomes.add(outcome),
      );
    const work = async () => {
      for (const seed of seeds) {
        const difference = await findDifference((attempt) => compare(seed, attempt));
        if (difference) differences.push(difference);
      }
    };
    await Promise.all([work(), work(), work(), work()]);

    for (const { seed, steps, real, fake } of differences) {
      expect.soft({ seed, steps, result: fake }).toEqual({ seed, steps, result: real });
    }
    const expected = [200, 201, 400, 404, 409, 422, 'ADDED', 'MODIFIED', 'DELETED'];
    const missing = kinds.flatMap(({ kind }) => expected.map((outcome) => `${kind} ${outcome}`));
    expect(missing.filter((outcome) => !outcomes.has(outcome))).toEqual([]);
  },
);

test('the comparison notices a server that behaves otherwise', async () => {
  const other = await startFakeCluster({ crds: [widgetCrd] });
  const api = connect(other.connection);
  try {
    let difference;
    for (let seed = 0; seed < 20 && !difference; seed++) {
      difference = await compareSequence([apis[1], api], seed, `collected-${seed}`, 30);
    }
    expect(difference).toBeDefined();
  } finally {
    api.close();
    await other.stop();
  }
});

test('a difference is tried again only if a request crossed into another second', async () => {
  const [within, across] = [{ crossedSecond: false }, { crossedSecond: true }];
  const after = (...attempts) => findDifference((attempt) => attempts[attempt - 1]);
  expect(await after(within, undefined)).toBe(within);
  expect(await after(across, undefined)).toBeUndefined();
  expect(await after(across, within, undefined)).toBe(within);
  expect(await findDifference(() => across)).toBe(across);
});

test.each(samples)('the life of a %s %s goes alike', async (apiVersion, kind, content) => {
  const [version, group = ''] = apiVersion.split('/').reverse();
  const { scope, plural } = await clusters[1].client.kind({ group, version, kind });
  const home = scope === 'Cluster' ? '' : '/namespaces/default';
  const sides = apis.map(sideOf);
  for (const request of lifeOf(
    `/${group ? 'apis' : 'api'}/${apiVersion}${home}/${plural}`,
    apiVersion,
    kind,
    content,
  )) {
    const { real, fake } = await sendToBoth(sides, request);
    expect({ request, ...fake, message: '' }).toEqual({ request, ...real, message: '' });
  }
});

test('discovery is the same, in both forms', async () => {
  const aggregated = {
    accept: 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList',
  };
  const { groups } = (await apis[0].get('/apis')).body;
  const versions = groups.flatMap(({ versions }) =>
    versions.map(({ groupVersion }) => `/apis/${groupVersion}`),
  );
  const requests = [
    ['/api', aggregated],
    ['/apis', aggregated],
    ...['/apis', '/apis/apps', '/api/v1', ...versions].map((path) => [path]),
  ];
  for (const [path, headers] of requests) {
    const [real, fake] = await Promise.all(apis.map((api) => api.get(path, headers)));
    for (const resource of real.body.resources ?? []) delete resource.storageVersionHash;
    expect(fake.body, path).toEqual(real.body);
    expect(fake.headers['content-type']).toBe(real.headers['content-type']);
  }
  const [real, fake] = await Promise.all(clusters.map(({ client }) => client.kinds()));
  expect(fake).toEqual(real);
});
