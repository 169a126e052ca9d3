// Today's code takes over what 0.1.0 stored. The tests of one group follow each other, and each
// group has objects of its own, so that two control planes serve them all.
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:tls';
import { createLogger, run } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { Lease } from 'kubeloop/api/coordination/v1';
import {
  ConfigMap,
  Namespace,
  PersistentVolume,
  PersistentVolumeClaim,
  Pod,
  Secret,
  ServiceAccount,
} from 'kubeloop/api/core/v1';
import { ClusterRole } from 'kubeloop/api/rbac/v1';
import { populatorOperator } from 'kubeloop/populator';
import { ResourceGroup } from 'kubeloop/resource-group';
import { isConditionTrue } from 'kubeloop/status';
import { startOperator, storageStandIns } from 'kubeloop/testing';
import { NamespaceInitTarget, namespaceInitOperator } from 'kubeloop/workspace-init';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { restore, written } from '../restore.js';
import { useRealCluster } from './programs/real-cluster.js';
import { folder, freePort, namesOf } from './programs/support.js';
import { Bundle, hosting, inSites, Site } from './scenes/children.js';
import {
  FederatedConfigMap,
  FederatedDeployment,
  imageIn,
  inShop,
  makeAvailable,
  memberAccess,
  startFederation,
} from './scenes/federation.js';
import { startClusters } from './scenes/index.js';
import { approve } from './scenes/initialization.js';
import { legacyLock, startReplica } from './scenes/leases.js';
import { claimOf, crdUids, inData, populatorOptions } from './scenes/populator.js';
import { inProd, startResourceGroups } from './scenes/resource-group.js';
import disks, { bundlesIn } from './scenes/webhooks.js';

const scene = (name) => new URL(`stored/${name}`, import.meta.url);
let hub, east, client;

beforeAll(async () => {
  ({ hub, east } = await startClusters());
  client = hub.client;
});
afterAll(() => Promise.all([hub?.stop(), east?.stop()]));

async function expectSilentRestart(operator) {
  await operator.settled();
  operator.takeWrites();
  await operator.restart();
  await operator.settled();
  expect(operator.takeWrites()).toEqual([]);
}

describe('children', () => {
  const cleanedUp: string[] = [];
  let stored, operator;
  const copiesOf = (name) =>
    Promise.all([
      client.get(ConfigMap, inSites(name)),
      client.get(ConfigMap, { namespace: 'edge', name }),
      east.client.get(ConfigMap, inSites(name)),
      client.get(ClusterRole, name),
    ]);
  const none = [undefined, undefined, undefined, undefined];
  async function editBlog(spec) {
    await client.patch(Site, inSites('blog'), { spec });
    await operator.settled();
  }

  beforeAll(async () => {
    stored = await restore(scene('children'), { hub, east });
    const make = () => hosting((name) => void cleanedUp.push(name));
    operator = await startOperator(make, hub, { members: { east } });
    await operator.settled();
  });
  afterAll(() => operator?.stop());

  test('a deletion that was under way finishes', async () => {
    expect(stored.recorded('Site sites/leaving').metadata.deletionTimestamp).toBeDefined();
    expect(stored.recorded('east ConfigMap sites/leaving-home')).toBeDefined();
    expect(await client.get(Site, inSites('leaving'))).toBeUndefined();
    await expect.poll(() => copiesOf('leaving-home')).toEqual(none);
  });

  test('edits that the release never saw are carried out, and nothing else changes', async () => {
    const changes = Object.entries(await stored.changes());
    expect(Object.fromEntries(changes.filter(([label]) => !label.includes('leaving')))).toEqual({
      'Site sites/edited': 'edited',
      'Deployment sites/edited': 'edited',
      'ConfigMap sites/edited-home': 'deleted',
      'ConfigMap edge/edited-home': 'deleted',
      'east ConfigMap sites/edited-home': 'deleted',
      'ClusterRole edited-home': 'deleted',
      'ServiceAccount sites/edited-bundle': 'deleted',
      'east ServiceAccount sites/edited-bundle': 'deleted',
    });
    expect((await client.get(Deployment, inSites('edited'))).spec).toMatchObject({
      replicas: 2,
      template: { spec: { containers: [{ image: 'web:2' }] } },
    });
  });

  test('what was right is not written', async () => {
    const isDue = (label) => /edited|leaving/.test(label) && !/ConfigMap.*bundle/.test(label);
    expect(written(operator).filter((label) => !isDue(label))).toEqual([]);
    await expectSilentRestart(operator);
  });

  test('an initial field stays with the autoscaler that took it', async () => {
    await editBlog({ image: 'web:2' });
    expect((await client.get(Deployment, inSites('blog'))).spec).toMatchObject({
      replicas: 5,
      template: { spec: { containers: [{ image: 'web:2' }] } },
    });
  });

  test('a field that the release applied goes when it is no longer sent', async () => {
    await editBlog({ banner: null });
    for (const copy of (await copiesOf('blog-home')).slice(0, 3)) {
      expect(copy.data).toEqual({ page: 'home' });
    }
    expect((await client.get(ConfigMap, inSites('directory'))).data).toEqual({
      blog: 'listed',
      edited: 'listed',
      'edited.banner': 'New',
      leaving: 'listed',
    });
  });

  test('children are pruned wherever they are, but not one that was created', async () => {
    await editBlog({ pages: ['home'], login: null });
    expect(await copiesOf('blog-about')).toEqual(none);
    expect(await client.get(Secret, inSites('blog'))).toBeUndefined();
    expect(await client.get(ConfigMap, inSites('blog-adopted'))).toBeUndefined();
    expect(await copiesOf('blog-home')).not.toContain(undefined);
    expect(await client.get(ConfigMap, inSites('blog-created'))).toBeDefined();
  });

  test('deleting a parent runs its cleanup, deletes its children and releases it', async () => {
    await client.delete(Site, inSites('blog'));
    await client.delete(Bundle, 'edited-bundle');
    await operator.settled();
    expect(cleanedUp).toContain('blog');
    expect(namesOf(await client.list(Site))).toEqual(['edited']);
    expect(await client.list(Bundle)).toEqual([]);
    await expect.poll(() => copiesOf('blog-home')).toEqual(none);
    const left = async (cluster, kind) =>
      namesOf(await cluster.client.list(kind, { namespace: 'sites' }));
    await expect.poll(() => left(hub, ConfigMap)).toEqual(['directory']);
    await expect.poll(() => left(hub, Deployment)).toEqual(['edited']);
    expect([await left(east, ConfigMap), await left(east, ServiceAccount)]).toEqual([[], []]);
  });
});

describe('Leases', () => {
  test("a silent leader's Lease and legacy lock are waited out, and taken over", async () => {
    const stored = await restore(scene('leader-election'), { hub });
    const old = stored.recorded('Lease election/tally');
    const namespace = 'election';
    const start = performance.now();
    let waited;
    const leaderElection = { namespace, identity: 'new', legacyLock };
    const reconcile = () => (waited ??= performance.now() - start);
    onTestFinished(startReplica(hub, namespace, reconcile, { leaderElection }));

    await expect.poll(() => waited, { timeout: 40_000 }).toBeDefined();
    expect(waited).toBeGreaterThanOrEqual(old.spec.leaseDurationSeconds * 1000);
    expect(await client.list(Lease, { namespace })).toMatchObject([
      { metadata: { uid: old.metadata.uid }, spec: { holderIdentity: 'new', leaseTransitions: 1 } },
    ]);
    const { annotations } = (await client.get(ConfigMap, { namespace, name: 'tally-lock' }))
      .metadata;
    expect(JSON.parse(annotations['control-plane.alpha.kubernetes.io/leader'])).toMatchObject({
      holderIdentity: 'new',
    });
  });

  test('beside a replica of the release, a new one takes the same keys; then all', async () => {
    await restore(scene('sharding'), { hub });
    const namespace = 'shards';
    const leases = await client.list(Lease, { namespace });
    const [a, b] = ['a', 'b'].map((it) => leases.find(({ spec }) => spec.holderIdentity === it));
    const keys = await client.list(ConfigMap, { namespace });
    const keysOfB = namesOf(keys.filter(({ data }) => data.replica === 'b')).sort();
    expect(keysOfB.length).toBeGreaterThan(1);

    // As in a rolling update: b has stopped, and a goes on renewing.
    await client.delete(Lease, b);
    let renewal: Promise<unknown> = Promise.resolve();
    const renewing = setInterval(() => {
      const renewTime = new Date().toISOString().replace('Z', '000Z');
      renewal = renewal.then(() => client.patch(Lease, a, { spec: { renewTime } }));
    }, 500);
    onTestFinished(() => clearInterval(renewing));
    const besideA = new Set<string>();
    const all = new Set<string>();
    async function reconcile({ metadata }) {
      if (await client.get(Lease, a)) besideA.add(metadata.name);
      all.add(metadata.name);
    }
    const shard = { by: 'key', namespace, identity: 'b' };
    onTestFinished(startReplica(hub, namespace, reconcile, { shard }));

    await expect.poll(() => [...besideA].sort()).toEqual(keysOfB);
    // The release must be able to read the new replica's claim.
    const { labels, annotations } = b.metadata;
    expect(await client.list(Lease, { namespace })).toContainEqual(
      expect.objectContaining({
        metadata: expect.objectContaining({
          labels: expect.objectContaining(labels),
          annotations: expect.objectContaining(annotations),
        }),
        spec: expect.objectContaining({ holderIdentity: 'b' }),
      }),
    );

    clearInterval(renewing);
    await renewal;
    await expect.poll(() => all.size, { timeout: 40_000 }).toBe(keys.length);
    await expect.poll(() => client.get(Lease, a)).toBeUndefined();
  });
});

describe('the webhook certificate', () => {
  const day = 24 * 3_600_000;
  let stored, certificate, authority;

  beforeAll(async () => {
    stored = await restore(scene('webhooks'), { hub });
    const { data } = stored.recorded('Secret disks-system/disks-webhook-cert');
    certificate = new X509Certificate(atob(data['tls.crt']));
    authority = atob(data['ca.crt']);
  });

  /** Runs the operator with `Date` set to that age of the certificate, until it is ready. */
  async function serveAtAge(age) {
    const [port, probes] = [await freePort(), await freePort()];
    vi.setSystemTime(Date.parse(certificate.validFrom) + age);
    const stop = new AbortController();
    const stopped = run(disks, {
      connection: hub.connection,
      log: createLogger({ level: 'error' }),
      probes: { address: `127.0.0.1:${probes}` },
      webhooks: { address: `127.0.0.1:${port}`, namespace: 'disks-system' },
      signal: stop.signal,
    });
    onTestFinished(async () => {
      vi.useRealTimers();
      stop.abort();
      await stopped;
    });
    await expect.poll(async () => (await fetch(`http://127.0.0.1:${probes}/readyz`)).ok).toBe(true);
    // TLS would check the dates by the real clock, so the certificate is compared instead.
    const socket = connect({ host: '127.0.0.1', port, rejectUnauthorized: false });
    await once(socket, 'secureConnect');
    const served = socket.getPeerX509Certificate()?.fingerprint256;
    socket.destroy();
    return served;
  }

  test('is served, and its Secret and every caBundle are left alone', async () => {
    expect(await serveAtAge(2 * day)).toBe(certificate.fingerprint256);
    expect(await stored.changes()).toEqual({});
    expect(await bundlesIn(client)).toEqual([authority, authority, authority]);
  });

  test('stays served and trusted while it is replaced in its old age', async () => {
    expect(await serveAtAge(300 * day)).toBe(certificate.fingerprint256);
    const authorities = async () =>
      (await bundlesIn(client)).map((it) => it.match(/BEGIN CERTIFICATE/g)?.length);
    await expect.poll(authorities).toEqual([2, 2, 2]);
    for (const bundle of await bundlesIn(client)) expect(bundle).toContain(authority);
  });
});

describe('federation', () => {
  let stored, operator;
  const inBoth = (kind, name) =>
    Promise.all([hub, east].map((member) => member.client.get(kind, inShop(name))));
  const propagation = async () =>
    (await client.get(FederatedDeployment, inShop('web'))).status.conditions.find(
      ({ type }) => type === 'Propagation',
    );

  beforeAll(async () => {
    const variables = await memberAccess({ central: hub, east });
    stored = await restore(scene('federation'), { hub, east }, { variables, hubAlias: 'central' });
    operator = await startFederation(hub);
  });
  afterAll(() => operator?.stop());

  test('nothing is written but the probes, and the rollout still waits', async () => {
    // Every member is probed at a start, and its KubeFedCluster gets the time.
    await expect
      .poll(() => operator.writes.filter(({ kind }) => kind === 'KubeFedCluster').length)
      .toBeGreaterThanOrEqual(2);
    await operator.settled();
    const isProbe = (label) => label.startsWith('KubeFedCluster ');
    // A deletion that waits for a copy now says so in its status.
    const leaving = ['FederatedConfigMap shop/leaving'];
    expect(written(operator).filter((label) => !isProbe(label))).toEqual(leaving);
    expect(Object.keys(await stored.changes()).filter((label) => !isProbe(label))).toEqual(leaving);
    expect([await imageIn(east), await imageIn(hub)]).toEqual(['web:2', 'web:1']);
    expect(await propagation()).toMatchObject({ reason: 'RolloutInProgress' });
  });

  test('the rollout goes on once its first stage is available', async () => {
    await makeAvailable(east, inShop('web'));
    await expect.poll(() => imageIn(hub)).toBe('web:2');
    await makeAvailable(hub, inShop('web'));
    await expect.poll(propagation).toMatchObject({ status: 'True' });
    expect((await stored.changes())['Deployment shop/web']).toBe('edited');
    expect(written(operator)).not.toContain('east Deployment shop/web');
  });

  test('a deletion that waited for a copy finishes', async () => {
    expect(await client.get(FederatedConfigMap, inShop('leaving'))).toBeDefined();
    await east.client.patch(ConfigMap, inShop('leaving'), { metadata: { finalizers: null } });
    await expect.poll(() => client.get(FederatedConfigMap, inShop('leaving'))).toBeUndefined();
  });

  test('old copies lose what their template loses, and go with their federated object', async () => {
    const template = { metadata: null, data: { open: 'yes' } };
    await client.patch(FederatedConfigMap, inShop('settings'), { spec: { template } });
    await operator.settled();
    const copies = await inBoth(ConfigMap, 'settings');
    expect(copies.map(({ data }) => data)).toEqual([
      { currency: 'USD', tax: '7', open: 'yes' },
      { currency: 'EUR', open: 'yes' },
    ]);
    expect(copies.map(({ metadata }) => metadata.annotations?.team)).toEqual([
      undefined,
      undefined,
    ]);

    await client.delete(FederatedConfigMap, inShop('settings'));
    await expect.poll(() => client.get(FederatedConfigMap, inShop('settings'))).toBeUndefined();
    expect(await inBoth(ConfigMap, 'settings')).toEqual([undefined, undefined]);
  });
});

describe('namespace-init', () => {
  let stored, operator;
  const tenants = ['failing', 'finished', 'older', 'waiting'];
  const initialized = async () =>
    namesOf(await client.list(Namespace, { labels: 'kubeloop.dev/initialized=true' }));
  const configMapCounts = () =>
    Promise.all(
      tenants.map(async (namespace) => (await client.list(ConfigMap, { namespace })).length),
    );

  beforeAll(async () => {
    stored = await restore(scene('namespace-init'), { hub });
    operator = await startOperator(namespaceInitOperator, hub);
    await operator.settled({ retry: false });
  });
  afterAll(() => operator?.stop());

  test('no tenant is filled again or released early', async () => {
    expect(written(operator)).toEqual([]);
    expect(await stored.changes()).toEqual({});
    expect(await initialized()).toEqual(['finished']);
    expect(await configMapCounts()).toEqual([0, 0, 0, 1]);
  });

  test('the tenants that were held back are finished', async () => {
    await client.patch(Namespace, 'failing', { metadata: { annotations: { owner: 'ada' } } });
    await operator.settled();
    for (const tenant of ['waiting', 'failing']) await approve(client, tenant);
    await operator.settled();
    expect(await initialized()).toEqual(['failing', 'finished', 'waiting']);
    expect(await configMapCounts()).toEqual([1, 0, 0, 1]);
    const { annotations } = (await client.get(Namespace, 'failing')).metadata;
    expect(annotations).not.toHaveProperty(['kubeloop.dev/init-failures']);
    const { status } = await client.get(NamespaceInitTarget, 'platform');
    expect(status).toMatchObject({ pending: 0, failed: 0, finished: 3 });
  });
});

test('each population in flight ends on the volume that it began on', async () => {
  const stored = await restore(scene('populator'), { hub }, { variables: await crdUids(hub) });
  const filled: string[] = [];
  const images = { 'filler:1': (container) => void filled.push(claimOf(container)) };
  const storage = storageStandIns({ folder: folder(), images, binder: true });
  const volumeOf = {};
  expect(
    stored.recorded('PersistentVolumeClaim data/cancelled').metadata.deletionTimestamp,
  ).toBeDefined();
  const uidOf = (name) => stored.recorded(`PersistentVolumeClaim data/${name}`).metadata.uid;
  const claims = await client.list(PersistentVolumeClaim);
  for (const name of ['failed', 'filled', 'rebound', 'running']) {
    const prime = claims.find(({ metadata }) => metadata.name === `prime-${uidOf(name)}`);
    volumeOf[name] = prime.spec.volumeName;
  }
  // The failed Pod's delay ends at a time of day, which must be past whatever this machine's date.
  const { annotations } = stored.recorded(
    `PersistentVolumeClaim populator-system/prime-${uidOf('failed')}`,
  ).metadata;
  vi.setSystemTime(Date.parse(annotations['kubeloop.dev/retry-at']) + 3_600_000);
  onTestFinished(() => void vi.useRealTimers());
  const operator = await startOperator(populatorOperator(populatorOptions), hub, {
    standIns: [storage.operator],
    clock: 'real',
  });
  onTestFinished(() => operator.stop());

  const states = async () =>
    (await client.list(PersistentVolumeClaim)).map(({ metadata, spec, status }) => ({
      name: metadata.name,
      finalizers: metadata.finalizers,
      volume: spec.volumeName,
      phase: status.phase,
    }));
  const finalizers = ['kubernetes.io/pvc-protection'];
  await expect.poll(states, { timeout: 40_000, interval: 100 }).toEqual(
    Object.entries(volumeOf).map(([name, volume]) => ({
      name,
      finalizers,
      volume,
      phase: 'Bound',
    })),
  );
  await expect
    .poll(async () => namesOf(await client.list(PersistentVolume)).sort())
    .toEqual(Object.values<string>(volumeOf).sort());
  expect(filled.filter((name) => name !== 'cancelled').sort()).toEqual(['failed', 'running']);
  const creates = operator.writes.filter(({ verb }) => verb === 'create');
  expect(creates).toMatchObject([{ kind: 'Pod', name: `populate-${uidOf('failed')}` }]);
  expect(await client.list(Pod)).toEqual([]);
  expect(await client.list(Secret, { namespace: 'populator-system' })).toEqual([]);
  expect(await client.get(Secret, inData('login'))).toBeDefined();
  await operator.settled();
  expect(
    Object.keys(await stored.changes()).filter((label) => /Source|Populator/.test(label)),
  ).toEqual([]);
});

test('ResourceGroups are not rewritten, and follow their members', async () => {
  const stored = await restore(scene('resource-group'), { hub });
  const operator = await startResourceGroups(hub);
  onTestFinished(() => operator.stop());
  await operator.settled();
  expect(written(operator)).toEqual([]);
  expect(await stored.changes()).toEqual({});
  const isReady = async () =>
    isConditionTrue(await client.get(ResourceGroup, inProd('shop')), 'Ready');
  expect(await isReady()).toBe(false);

  await makeAvailable(hub, inProd('web'));
  await client.create(ConfigMap, { metadata: inProd('schema') });
  await expect.poll(isReady).toBe(true);
});

// It is here to spare a third control plane.
test('the program that needs a real cluster runs', () => useRealCluster(east));
