import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { dirname, join } from 'node:path';
import { createClient } from 'kubeloop';
import { Lease } from 'kubeloop/api/coordination/v1';
import { ConfigMap, Endpoints, Event, Namespace } from 'kubeloop/api/core/v1';
import { ClusterRole, ClusterRoleBinding, Role, RoleBinding } from 'kubeloop/api/rbac/v1';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { EventRecorder } from '../../src/cluster/event-recorder.js';
import { createElection } from '../../src/runtime/coordination/election.js';
import { createSharding } from '../../src/runtime/coordination/sharding.js';
import { createMetrics } from '../../src/runtime/metrics/registry.js';
import { serveMetrics } from '../../src/runtime/metrics/server.js';
import { noMetrics } from '../../src/support/metrics.js';
import { findControllerManager, findPrograms } from '../../src/testing/control-plane/programs.js';
import { get, never, recordingLog } from './helpers.js';
import { useCluster } from './rig.js';

const rig = useCluster();
const quick = { leaseDuration: 3000, renewDeadline: 2000, retryPeriod: 100 };
const units = Array.from({ length: 60 }, (_, i) => `unit-${i}`);

function connect(connection = rig.cluster.connection) {
  const client = createClient({ connection, log: recordingLog().log });
  onTestFinished(() => client.close());
  return client;
}

const byText = (a: string, b: string) => a.localeCompare(b);
const withToken = (token) => ({ ...rig.cluster.connection, credentials: { token } });

/** A coordinator with a workload that only notes what it is told. */
async function replica(create, namespace, options = {}, connection = rig.cluster.connection) {
  const { log, lines, find } = recordingLog();
  const stop = new AbortController();
  const self = {
    lines,
    find,
    owned: [] as string[],
    assignedAt: NaN,
    abortedAt: NaN,
    running: [] as string[],
    drain: Promise.resolve(),
    drained: true,
  };
  const workload = {
    running: () => self.running.map((unit) => ({ unit, key: unit })),
    assign(owns, held = []) {
      self.owned = units.filter((unit) => owns(unit) && !held.includes(unit));
      self.assignedAt = performance.now();
      return self.drain;
    },
    abort() {
      self.owned = [];
      self.abortedAt = performance.now();
    },
  };
  const client = connect(connection);
  const isDrained = () => self.drained;
  const env = { client, operator: 'shop', namespace, workload, isDrained, log, metrics: noMetrics };
  const coordinator = create({ ...quick, ...options }, env);
  const ended: Promise<string | undefined> = coordinator.run(stop.signal).catch((e) => e.message);
  const halt = () => (stop.abort(), ended);
  onTestFinished(() => halt().then(() => {}));
  return Object.assign(self, { ended, stop: halt, holds: () => coordinator.holds() });
}

/** Waits until the Lease has been renewed some more times. */
async function renewals(key, count) {
  const seen = new Set();
  const look = async () => seen.add((await rig.admin.get(Lease, key))?.spec?.renewTime).size;
  await expect.poll(look).toBeGreaterThan(count);
}

describe('leader election', () => {
  const candidate = (namespace, options?, connection?) =>
    replica(createElection, namespace, options, connection);
  async function leaderAndStandby(options = {}, connection?) {
    const namespace = await rig.namespace();
    const leader = await candidate(namespace, { identity: 'a', ...options }, connection);
    await expect.poll(leader.holds).toBe(true);
    const standby = await candidate(namespace, { identity: 'b', ...options });
    await expect.poll(() => standby.find('Standing by')).toHaveLength(1);
    return { namespace, key: { namespace, name: 'shop' }, leader, standby };
  }

  test.each([
    [{ name: 'Shop' }, 'name is "Shop"; it must be lower-case'],
    [{ namespace: '' }, 'namespace is ""'],
    [{ identity: '' }, 'identity is ""'],
    [{ leaseDuration: '15s' }, 'leaseDuration is "15s"; it must be milliseconds'],
    [{ retryPeriod: 2 }, 'retryPeriod is 2; it must be milliseconds'],
    [{ renewDeadline: NaN }, 'renewDeadline is NaN'],
    [{ leaseDuration: 10_000 }, 'leaseDuration (10s) must be longer than renewDeadline (10s)'],
    [{ retryPeriod: 9000 }, 'renewDeadline (10s) must be longer than 1.2 times retryPeriod (9s)'],
    [{ legacyLock: { kind: 'Secret', name: 'a' } }, 'legacyLock.kind is "Secret"'],
  ])('refuses %j', (options, message) => {
    const env = { operator: 'shop', namespace: 'default' };
    expect(() => createElection(options as never, env as never)).toThrow(message);
  });

  test("hands over on release, keeps others' labels, and tells of it in Events", async () => {
    const { namespace, key, leader, standby } = await leaderAndStandby({ leaseDuration: 600_000 });
    await rig.admin.patch(Lease, key, { metadata: { labels: { team: 'x' } } });
    await renewals(key, 2);
    expect([leader.owned, standby.owned]).toEqual([units, []]);
    expect(await leader.stop()).toBeUndefined();
    await expect.poll(standby.holds).toBe(true);
    await standby.stop();
    expect(await rig.admin.get(Lease, key)).toMatchObject({
      metadata: { labels: { team: 'x' } },
      spec: { holderIdentity: '', leaseDurationSeconds: 1, leaseTransitions: 1 },
    });
    const events = await rig.admin.list(Event, { namespace });
    expect(events.map(({ message }) => message!).sort(byText)).toEqual([
      'a became leader',
      'a stopped leading',
      'b became leader',
      'b stopped leading',
    ]);
  });

  test('keeps the Lease when the drain was incomplete', async () => {
    const { key, leader } = await leaderAndStandby();
    leader.drained = false;
    await leader.stop();
    expect(leader.holds()).toBe(false);
    expect((await rig.admin.get(Lease, key))?.spec?.holderIdentity).toBe('a');
  });

  test("waits out the holder's own duration, whatever its clock says", async () => {
    const namespace = await rig.namespace();
    const spec = {
      holderIdentity: 'old',
      leaseDurationSeconds: 1,
      renewTime: '2001-01-01T00:00:00.000000Z',
    };
    await rig.admin.create(Lease, { metadata: { namespace, name: 'shop' }, spec });
    const start = performance.now();
    const next = await candidate(namespace, { leaseDuration: 600_000 });
    await expect.poll(next.holds).toBe(true);
    expect(next.assignedAt - start).toBeGreaterThan(1000);
  });

  test('a leader that finds another holder stops at once', async () => {
    const long = { leaseDuration: 600_000, renewDeadline: 500_000 };
    const { key, leader } = await leaderAndStandby(long);
    await rig.admin.patch(Lease, key, { spec: { holderIdentity: 'c' } });
    expect(await leader.ended).toBe(
      `leader election lost: Lease ${key.namespace}/shop is now held by c`,
    );
    expect(leader.owned).toEqual([]);
  });

  test('neither a deleted Lease nor a shared identity makes a second leader', async () => {
    const { key, leader, standby } = await leaderAndStandby({ identity: 'same' });
    await rig.admin.delete(Lease, key);
    await renewals(key, 5);
    expect([leader.holds(), standby.assignedAt]).toEqual([true, NaN]);
  });

  test('holds nothing after a blocked event loop, before any timer has fired', async () => {
    const leader = await candidate(await rig.namespace(), { renewDeadline: 1000 });
    await expect.poll(leader.holds).toBe(true);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1050);
    expect(leader.holds()).toBe(false);
    expect(await leader.ended).toContain('was not renewed for 1s');
  });

  test('a 403 is logged once, with its fix, and retried', async () => {
    const namespace = await rig.namespace();
    const only = await candidate(namespace, {}, withToken(await rig.token(namespace, 'shop')));
    await expect.poll(() => only.find('Cannot use')).toHaveLength(1);
    const metadata = { namespace, name: 'elect' };
    const verbs = ['get', 'create', 'update'];
    const rules = [{ apiGroups: ['coordination.k8s.io'], resources: ['leases'], verbs }];
    await rig.admin.create(Role, { metadata, rules });
    await rig.admin.create(RoleBinding, {
      metadata,
      roleRef: { kind: 'Role', name: 'elect' },
      subjects: [{ kind: 'ServiceAccount', namespace, name: 'shop' }],
    });
    await expect.poll(only.holds).toBe(true);
    expect(only.find('Cannot use').map(({ fix }) => fix)).toEqual([
      `grant get, create and update on leases.coordination.k8s.io in namespace ${namespace}`,
    ]);
  });

  test("takes turns with client-go's elector, in kube-controller-manager", async () => {
    const namespace = await rig.namespace();
    const key = { namespace, name: 'shop' };
    const lease = async () => (await rig.admin.get(Lease, key))!.spec!;
    const host = { env: process.env, signal: never, progress: console.error };
    const program = await findControllerManager((await findPrograms(host)).apiServer, host);
    const ours = await candidate(namespace, { identity: 'a' });
    await expect.poll(ours.holds).toBe(true);

    const { kubeconfig } = rig.cluster;
    const go = spawn(program, [
      `--kubeconfig=${kubeconfig}`,
      '--secure-port=0',
      '--controllers=ttl-controller',
      `--flex-volume-plugin-dir=${join(dirname(kubeconfig), 'volume-plugins')}`,
      `--leader-elect-resource-namespace=${namespace}`,
      '--leader-elect-resource-name=shop',
      '--leader-elect-lease-duration=3s',
      '--leader-elect-renew-deadline=2s',
      '--leader-elect-retry-period=200ms',
    ]);
    onTestFinished(() => void go.kill('SIGKILL'));
    let said = '';
    go.stderr.on('data', (chunk) => (said += chunk));
    await expect.poll(() => said).toMatch(/attempting to acquire/i);
    // Forty renewals take longer than the Lease lasts.
    await renewals(key, 40);
    expect(await lease()).toMatchObject({ holderIdentity: 'a', leaseTransitions: 0 });

    await ours.stop();
    await expect.poll(() => said).toMatch(/successfully acquired/i);
    const next = await candidate(namespace, { identity: 'b' });
    await renewals(key, 20);
    expect([next.assignedAt, (await lease()).leaseTransitions]).toEqual([NaN, 1]);

    go.kill('SIGKILL');
    await once(go, 'exit');
    await expect.poll(next.holds).toBe(true);
    expect(await lease()).toMatchObject({ holderIdentity: 'b', leaseTransitions: 2 });
  }, 300_000);

  test.each([ConfigMap, Endpoints])('waits for, holds and frees an old $kind lock', async (of) => {
    const kind = of as typeof ConfigMap;
    const namespace = await rig.namespace();
    const key = { namespace, name: 'old' };
    const annotation = 'control-plane.alpha.kubernetes.io/leader';
    const held = { holderIdentity: 'go', leaseDurationSeconds: 1, leaderTransitions: 4 };
    await rig.admin.create(kind, {
      metadata: { ...key, annotations: { [annotation]: JSON.stringify(held) } },
    });
    const record = async () =>
      JSON.parse((await rig.admin.get(kind, key))!.metadata.annotations![annotation]!);
    const start = performance.now();
    const legacyLock = { kind: kind.kind, name: 'old' };
    const next = await candidate(namespace, { identity: 'a', legacyLock });
    await expect.poll(next.holds).toBe(true);
    expect(next.assignedAt - start).toBeGreaterThan(1000);
    const time = expect.stringMatching(/^[-\d]+T[:\d]+Z$/);
    const taken = await record();
    expect(taken).toEqual({
      holderIdentity: 'a',
      leaseDurationSeconds: 3,
      acquireTime: time,
      renewTime: time,
      leaderTransitions: 5,
    });
    await expect.poll(async () => (await record()).renewTime).not.toBe(taken.renewTime);
    await next.stop();
    expect(await record()).toMatchObject({ holderIdentity: '', leaderTransitions: 5 });
  });
});

describe('sharding', () => {
  const member = (namespace, identity, options = {}, connection?) =>
    replica(createSharding, namespace, { identity, ...options }, connection);
  const divided = (...members) =>
    expect
      .poll(
        () =>
          members.every((m) => m.owned.length > 0) && members.flatMap((m) => m.owned).sort(byText),
      )
      .toEqual(units.toSorted(byText));
  const leases = (namespace) => rig.admin.list(Lease, { namespace });

  test('a newcomer gets nothing that the old owner is still running', async () => {
    const namespace = await rig.namespace();
    const a = await member(namespace, 'a', { leaseDuration: 600_000 });
    await divided(a);
    let finishDrain = () => {};
    a.drain = new Promise((resolve) => (finishDrain = resolve));
    a.running = units;
    const b = await member(namespace, 'b');
    await expect.poll(() => a.owned.length).toBeLessThan(units.length);
    for (const { metadata } of await leases(namespace)) await renewals(metadata, 3);
    expect(b.owned).toEqual([]);
    a.running = [];
    finishDrain();
    await divided(a, b);
    await a.stop();
    await divided(b);
    expect(await leases(namespace)).toHaveLength(1);
  });

  test('a replica that is cut off stops first, is cleaned up, and rejoins', async () => {
    const namespace = await rig.namespace();
    const link = await rig.link();
    const [a, b] = [
      await member(namespace, 'a', {}, link.connection),
      await member(namespace, 'b'),
    ];
    await divided(a, b);
    link.cut();
    await divided(b);
    expect(a.abortedAt).toBeLessThan(b.assignedAt);
    expect(a.holds()).toBe(false);
    await expect.poll(() => leases(namespace)).toHaveLength(1);
    link.mend();
    await divided(a, b);
    expect(a.holds()).toBe(true);
  });

  test('a replica whose Lease is deleted stops, and rejoins', async () => {
    const namespace = await rig.namespace();
    const a = await member(namespace, 'a');
    await divided(a);
    await rig.admin.deleteAll(Lease, { namespace });
    await expect.poll(() => a.find('Stopped all work')[0]?.error).toContain('was deleted');
    await divided(a);
  });

  test.each([
    ['b', { by: 'key' }, 'divides the work in another way'],
    ['a', { by: 'cluster' }, 'has the same identity'],
  ])('replica %s with %j waits for one that %s', async (identity, options, why) => {
    const namespace = await rig.namespace();
    const first = await member(namespace, 'a', { by: 'cluster' });
    await divided(first);
    const second = await member(namespace, identity, options);
    await expect.poll(() => second.find('Took a share')).not.toEqual([]);
    expect(second.owned).toEqual([]);
    expect(second.find(`Waiting for a replica that ${why}`)).toHaveLength(1);
    await first.stop();
    await divided(second);
  });
});

describe('events', () => {
  async function setUp(connection?) {
    const namespace = await rig.namespace();
    const object = await rig.admin.create(ConfigMap, { metadata: { namespace, name: 'a' } });
    const { log, lines } = recordingLog();
    const recorder = new EventRecorder(connect(connection), log);
    onTestFinished(() => recorder.close());
    const record = (message, more = {}) =>
      recorder.record({ object, type: 'Normal', reason: 'Done', message, component: 'c', ...more });
    const stored = async () => {
      await recorder.flush(never);
      return rig.admin.list(Event, { namespace });
    };
    return { namespace, object, recorder, record, stored, lines };
  }

  test('repeats count up in one Event, which comes back if it has expired', async () => {
    const { namespace, object, record, stored } = await setUp();
    for (let i = 0; i < 500; i++) record('same');
    const involvedObject = { kind: 'ConfigMap', name: 'a', uid: object.metadata.uid };
    expect(await stored()).toMatchObject([
      { count: 500, involvedObject, source: { component: 'c' } },
    ]);
    await rig.admin.deleteAll(Event, { namespace });
    record('same');
    expect(await stored()).toMatchObject([{ count: 501 }]);
  });

  test('the tenth different message starts a combined Event', async () => {
    const { record, stored } = await setUp();
    for (let i = 1; i <= 40; i++) record(`try ${i}`);
    const events = await stored();
    expect(events).toHaveLength(10);
    expect(events.filter(({ count }) => count !== 1)).toMatchObject([
      { count: 31, message: '(combined from similar events): try 40' },
    ]);
  });

  test('an object gets 25 writes of a type, then one in five minutes', async () => {
    const { record, stored } = await setUp();
    for (let i = 0; i < 40; i++) record('m', { reason: `Reason${i}` });
    record('m', { type: 'Warning' });
    expect(await stored()).toHaveLength(26);
    const later = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 300_000);
    for (const reason of ['Late', 'TooLate']) record('m', { reason });
    later.mockRestore();
    expect(await stored()).toHaveLength(27);
  });

  test('any name, scope and length is accepted by the server', async () => {
    const { recorder, record, lines } = await setUp();
    const role = await rig.admin.create(ClusterRole, { metadata: { name: 'Odd:name' } });
    record('é'.repeat(100_000), { object: role });
    await recorder.flush(never);
    const fields = { 'involvedObject.uid': role.metadata.uid };
    expect(await rig.admin.list(Event, { namespace: 'default', fields })).toMatchObject([
      { message: `${'é'.repeat(510)}...` },
    ]);
    expect(lines).toEqual([]);
  });

  test('a refusal is logged once; a namespace that is going is not logged', async () => {
    const refused = await setUp(withToken(await rig.token('default', 'no-events')));
    for (const message of ['a', 'b', 'c']) refused.record(message);
    refused.record('d', { object: undefined });
    expect(await refused.stored()).toEqual([]);
    expect(refused.lines.map(({ error }) => error)).toEqual([
      expect.stringContaining('it needs an object'),
      expect.stringContaining('grant the verb "create" on "events"'),
    ]);

    const { namespace, record, stored, lines } = await setUp();
    await rig.admin.delete(Namespace, namespace);
    record('late');
    await stored();
    expect(lines).toEqual([]);
  });

  test('an outage loses no Event within the limit, and holds no more than that', async () => {
    const link = await rig.link();
    const { object, recorder, record, stored, lines } = await setUp(link.connection);
    link.cut();
    record('patient');
    await recorder.flush(AbortSignal.timeout(200));
    link.mend();
    await expect.poll(() => recorder.pending).toBe(0);
    expect(await stored()).toMatchObject([{ message: 'patient' }]);

    link.cut();
    for (let i = 0; i < 5000; i++) {
      record('m', { object: { ...object, metadata: { ...object.metadata, uid: `${i}` } } });
    }
    expect(recorder.pending).toBe(1004);
    expect(lines).toHaveLength(1);
    recorder.close();
    expect(recorder.pending).toBe(0);
  });
});

describe('metrics behind token review', () => {
  async function serve(client) {
    const { log, find } = recordingLog();
    const registry = createMetrics();
    const options = { address: '127.0.0.1:0', authorize: true };
    const server = await serveMetrics({ options, registry, client, log });
    onTestFinished(() => server.close(never).then(() => registry.close()));
    const url = `https://${find('Serving metrics')[0]!.bindAddress}/metrics`;
    const scrape = async (token?) =>
      (await get(url, token ? { authorization: `Bearer ${token}` } : {})).status;
    return { scrape, find };
  }

  test('only those who may get the path are answered, and verdicts are reused', async () => {
    const namespace = await rig.namespace();
    const metadata = { name: 'scrape' };
    const rules = [{ nonResourceURLs: ['/metrics'], verbs: ['get'] }];
    await rig.admin.create(ClusterRole, { metadata, rules });
    await rig.admin.create(ClusterRoleBinding, {
      metadata,
      roleRef: { kind: 'ClusterRole', name: 'scrape' },
      subjects: [{ kind: 'ServiceAccount', namespace, name: 'prometheus' }],
    });
    const allowed = await rig.token(namespace, 'prometheus');
    const other = await rig.token(namespace, 'other');
    const create = vi.fn((kind, object, options) => rig.admin.create(kind, object, options));
    const { scrape } = await serve({ create });
    const statuses = await Promise.all([undefined, 'wrong', other, allowed, allowed].map(scrape));
    expect(statuses).toEqual([401, 401, 403, 200, 200]);
    expect(await scrape(allowed)).toBe(200);
    expect(create).toHaveBeenCalledTimes(5);
  });

  test('an operator that may not review tokens answers nobody, and says why', async () => {
    const token = await rig.token(await rig.namespace(), 'shop');
    const { scrape, find } = await serve(connect(withToken(token)));
    expect([await scrape(token), await scrape('another')]).toEqual([500, 500]);
    expect(find('Cannot review')).toMatchObject([
      { error: expect.stringContaining('tokenreviews') },
    ]);
    expect(JSON.stringify(find(''))).not.toContain(token);
  });
});
