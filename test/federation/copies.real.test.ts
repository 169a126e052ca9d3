import { Deployment, ReplicaSet } from 'kubeloop/api/apps/v1';
import { HorizontalPodAutoscaler } from 'kubeloop/api/autoscaling/v2';
import { Job } from 'kubeloop/api/batch/v1';
import { ConfigMap, Namespace, Secret, Service, ServiceAccount } from 'kubeloop/api/core/v1';
import { Ingress } from 'kubeloop/api/networking/v1';
import { ClusterRole } from 'kubeloop/api/rbac/v1';
import {
  ClusterPropagatedVersion,
  defaultTypeConfigs,
  federatedKind,
  PropagatedVersion,
} from 'kubeloop/federation';
import { findCondition } from 'kubeloop/status';
import { startCluster, startOperator } from 'kubeloop/testing';
import { stringifyYaml } from 'kubeloop/yaml';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { versionHashes } from '../../src/operators/federation/rules/hashes.js';
import { folder, kubeloop } from '../support/command.js';
import {
  deployment,
  eventsOf,
  federateNamespace,
  federateType,
  inShop,
  install,
  join,
  managed,
  only,
  stateOf,
  withoutWebhooks,
} from './rig.js';

const poll = expect.poll;
const inEast = { is: 'True', east: 'ok' };
const eastSays = (code) => ({ is: 'CheckClusters', east: code });
let hub, clusters, members, host, east, operator;

beforeAll(async () => {
  const controllers = ['namespace-controller'];
  clusters = await Promise.all([
    startCluster({ operator: withoutWebhooks() }),
    startCluster({ controllers }),
    startCluster({ controllers }),
  ]);
  [hub] = clusters;
  [host, east] = clusters.map(({ client }) => client);
  members = { hub: host, east, west: clusters[2].client };
  await install(host, { types: defaultTypeConfigs().map(({ metadata }) => metadata.name) });
  const clusterRules = [
    { apiGroups: ['*'], resources: ['*'], verbs: ['*'] },
    { nonResourceURLs: ['*'], verbs: ['get'] },
  ];
  for (const [at, name] of Object.keys(members).entries()) {
    const account = await clusters[at].addServiceAccount({ name: 'host', clusterRules });
    await join(host, name, account.connection);
  }
  await federateNamespace(host, 'shop');
  await start();
  await operator.settled();
}, 180_000);

afterAll(async () => {
  await operator?.stop();
  await Promise.all(clusters?.map((cluster) => cluster.stop()) ?? []);
});

async function start() {
  operator = await startOperator(withoutWebhooks, hub, { clock: 'real', installCrds: false });
}

/** Stops the controller, and starts it again when the work is done. */
async function whileAway(work) {
  await operator.settled();
  await operator.stop();
  await work();
  await start();
  await operator.settled();
}

const memberWrites = () =>
  operator
    .takeWrites()
    .filter(({ cluster }) => cluster)
    .map(({ kind, name }) => `${kind} ${name}`);

/** One federated object in `shop`, placed in east. */
function federated(kind, name) {
  const [wrapper, key] = [federatedKind(kind), inShop(name)];
  const state = () => stateOf(host, wrapper, key);
  return {
    key,
    state,
    get: () => host.get(wrapper, key),
    copy: () => east.get(kind, key),
    events: () => eventsOf(host, name),
    change: (patch, options?) => east.patch(kind, key, patch, options),
    patch: (patch) => host.patch(wrapper, key, patch),
    async create(template, { annotations = {}, expected = inEast, ...spec } = {}) {
      const object = { placement: only('east'), template, ...spec };
      await host.create(wrapper, { metadata: { ...key, annotations }, spec: object });
      await poll(state).toEqual(expected);
    },
    async edit(value, expected = inEast) {
      await host.patch(wrapper, key, [{ op: 'replace', path: '/spec/template', value }]);
      await poll(state).toEqual(expected);
    },
    /** Leaves what an earlier federation controller would: a replaced copy, and its record. */
    async leaveBehind(template, written, fieldManager = 'controller-manager') {
      const spec = { placement: only('east'), template };
      const { apiVersion, metadata } = await host.create(wrapper, { metadata: key, spec });
      const labels = { ...written.metadata?.labels, ...managed };
      const copy = await east.create(
        kind,
        { ...written, metadata: { ...key, labels } },
        { fieldManager },
      );
      const ownerReferences = [{ apiVersion, kind: wrapper.kind, name, uid: metadata.uid }];
      const record = await host.create(PropagatedVersion, {
        metadata: { ...inShop(`${kind.kind.toLowerCase()}-${name}`), ownerReferences },
      });
      const clusterVersions = [{ clusterName: 'east', version: versionOf(copy) }];
      const status = { ...versionHashes(spec), clusterVersions };
      await host.update(PropagatedVersion, { ...record, status }, { subresource: 'status' });
    },
    async diff(template) {
      const { apiVersion, kind: name, spec } = await host.get(wrapper, key);
      const input = stringifyYaml([
        { apiVersion, kind: name, metadata: key, spec: { ...spec, template } },
      ]);
      const file = `${folder({ 'a.yaml': input })}/a.yaml`;
      return (await kubeloop(['fed', 'diff', '-f', file, '--kubeconfig', hub.kubeconfig]).exited)
        .stdout;
    },
  };
}

const versionOf = ({ metadata }) =>
  metadata.generation ? `gen:${metadata.generation}` : `rv:${metadata.resourceVersion}`;
const job = (spec = {}, image = 'bill:1') => ({
  spec: {
    ...spec,
    template: { spec: { restartPolicy: 'Never', containers: [{ name: 'a', image }] } },
  },
});
const ingress = (name) => ({
  spec: { defaultBackend: { service: { name, port: { number: 80 } } } },
});
const nodePort = (port) => ({
  spec: { type: 'NodePort', ports: [{ name: 'web', protocol: 'TCP', port: 80, nodePort: port }] },
});
const withEnv = (...names) => {
  const template = deployment();
  template.spec.template.spec.containers[0].env = names.map((name) => ({ name, value: '1' }));
  return template;
};
const envOf = ({ spec }) => spec.template.spec.containers[0].env?.map(({ name }) => name);

describe('the life cycle of each default type', () => {
  const templates = new Map([
    [ClusterRole, { rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }] }],
    [ConfigMap, { data: { a: '1' } }],
    [Deployment, deployment()],
    [Ingress, ingress('web')],
    [Job, job()],
    [Namespace, {}],
    [ReplicaSet, deployment()],
    [Secret, { data: { a: btoa('1') } }],
    [Service, { spec: { type: 'NodePort', ports: [{ port: 80 }] } }],
    [ServiceAccount, {}],
  ]);

  test('is tried for all of them', () => {
    expect([...templates.keys()].map(({ kind }) => kind).sort()).toEqual(
      defaultTypeConfigs()
        .map(({ spec }) => spec.targetType.kind)
        .sort(),
    );
  });

  const cases = [...templates.keys()].flatMap((kind) =>
    ['delete', 'orphan'].map((end) => ({ kind, name: kind.kind, end })),
  );
  test.concurrent.for(cases)(
    '$name: create, override, move and $end',
    async ({ kind, end }, { expect }) => {
      const [wrapper, name] = [federatedKind(kind), `cycle-${end}`];
      const namespace =
        kind === Namespace ? name : wrapper.scope === 'Cluster' ? undefined : 'shop';
      const key = { namespace, name };
      const copyKey = kind.scope === 'Cluster' ? { name } : key;
      const recordKind = namespace ? PropagatedVersion : ClusterPropagatedVersion;
      // The host's own Namespace stays, without the label.
      const remains = (member) => (kind === Namespace && member === 'hub' ? 'unmanaged' : 'absent');
      const describeCopy = (copy) =>
        !copy
          ? 'absent'
          : copy.metadata.labels?.['kubefed.io/managed']
            ? versionOf(copy)
            : 'unmanaged';
      const copies = () =>
        Promise.all(Object.values(members).map((client) => client.get(kind, copyKey)));

      async function isPropagatedTo(...names) {
        await expect
          .poll(() => stateOf(host, wrapper, key))
          .toEqual({ is: 'True', ...Object.fromEntries(names.map((it) => [it, 'ok'])) });
        const { spec } = await host.get(wrapper, key);
        const recordKey = { namespace, name: `${kind.kind.toLowerCase()}-${name}` };
        const { clusterVersions, ...hashes } = (await host.get(recordKind, recordKey)).status;
        expect(hashes).toEqual(versionHashes(spec));
        expect(clusterVersions.map(({ clusterName }) => clusterName)).toEqual(
          Object.keys(members)
            .sort()
            .filter((it) => names.includes(it)),
        );
        expect((await copies()).map(describeCopy)).toEqual(
          Object.keys(members).map(
            (it) =>
              clusterVersions.find(({ clusterName }) => clusterName === it)?.version ?? remains(it),
          ),
        );
      }

      if (kind === Namespace) await host.create(Namespace, { metadata: { name } });
      const all = Object.keys(members);
      await host.create(wrapper, {
        metadata: key,
        spec: { placement: only(...all), template: templates.get(kind) },
      });
      await isPropagatedTo(...all);

      const overrides = all.map((clusterName) => ({
        clusterName,
        clusterOverrides: [{ path: '/metadata/labels', value: { member: clusterName } }],
      }));
      await host.patch(wrapper, key, { spec: { overrides } });
      await isPropagatedTo(...all);
      expect((await copies()).map(({ metadata }) => metadata.labels.member)).toEqual(all);

      await host.patch(wrapper, key, { spec: { placement: only('east', 'west') } });
      await isPropagatedTo('east', 'west');

      const annotations = { 'kubefed.io/orphan': String(end === 'orphan') };
      await host.patch(wrapper, key, { metadata: { annotations } });
      await host.delete(wrapper, key);
      await expect.poll(() => host.get(wrapper, key)).toBeUndefined();
      const left = end === 'orphan' ? 'unmanaged' : 'absent';
      await expect
        .poll(async () => (await copies()).map(describeCopy))
        .toEqual([remains('hub'), left, left]);
    },
  );
});

describe('a copy has what its template states', () => {
  test('and keeps what others add', async () => {
    const [secret, account] = [Secret, ServiceAccount].map((kind) => federated(kind, 'shared'));
    await secret.create({ stringData: { a: '1', b: '2' } });
    await account.create({});
    const pull = { imagePullSecrets: [{ name: 'registry' }] };
    const labels = { 'pod-security.kubernetes.io/enforce': 'baseline' };
    await operator.settled();
    memberWrites();
    await secret.change({ data: { token: btoa('issued') } });
    await account.change(pull);
    await east.patch(Namespace, 'shop', { metadata: { labels } });
    await operator.settled();
    expect(memberWrites()).toEqual([]);

    await secret.edit({ stringData: { a: '3' } });
    await account.edit({ automountServiceAccountToken: false });
    expect((await secret.copy()).data).toEqual({ a: btoa('3'), token: btoa('issued') });
    expect(await account.copy()).toMatchObject(pull);
    await secret.change({ data: { a: btoa('drift') } });
    await poll(async () => (await secret.copy()).data.a).toBe(btoa('3'));
    expect((await east.get(Namespace, 'shop')).metadata.labels).toMatchObject(labels);
  });

  test('a node port is sent, and an immutable or unknown field is reported', async () => {
    const service = federated(Service, 'ports');
    await service.create(nodePort(30080));
    await service.edit(nodePort(30090));
    expect((await service.copy()).spec.ports[0].nodePort).toBe(30090);
    const { ports } = nodePort(undefined).spec;
    await service.edit({ spec: { clusterIP: 'None', ports } }, eastSays('UpdateFailed'));
    await poll(service.events).toMatch(/spec\.clusterIP.*may not change/);
    await service.edit({ spec: { ports: [{ port: 80, prot: 'UDP' }] } }, eastSays('UpdateFailed'));
    await poll(service.events).toMatch(/unknown field "spec\.ports\[.*\]\.prot"/);

    const secret = federated(Secret, 'misspelt');
    await secret.create({ date: { a: btoa('hunter2') } }, { expected: eastSays('CreationFailed') });
    await poll(secret.events).toContain('unknown field "date"');
    expect(await secret.events()).not.toContain(btoa('hunter2'));
    await secret.edit({});
    await service.edit(nodePort(30090));
  });

  test('a default gives way to a stated field that excludes it', async () => {
    const web = federated(Deployment, 'strategy');
    const { spec } = deployment();
    const recreating = { spec: { ...spec, strategy: { type: 'Recreate' } } };
    await web.create({ spec, status: { replicas: 3 } });
    expect(await web.diff(recreating)).toContain('+ /spec/strategy/type: "Recreate"');
    await web.edit(recreating);
    expect((await web.copy()).spec.strategy).toEqual({ type: 'Recreate' });
  });

  test.for([3, undefined])("retained replicas are the member's: %s", async (replicas) => {
    const web = federated(Deployment, `scaled-${replicas}`);
    const template = (image) => ({ spec: { ...deployment(image).spec, replicas } });
    await web.create(template('web:1'), { retainReplicas: true });
    await web.edit({ spec: { ...template('web:2').spec, replicas: undefined } });
    expect((await web.copy()).spec.replicas).toBe(replicas ?? 1);
    await operator.settled();
    memberWrites();
    await web.change({ spec: { replicas: 7 } });
    await operator.settled();
    expect(memberWrites()).toEqual([]);
    await web.edit(template('web:3'));
    expect((await web.copy()).spec.replicas).toBe(7);
    const clusterOverrides = [{ path: '/spec/replicas', value: 2 }];
    await web.patch({ spec: { overrides: [{ clusterName: 'east', clusterOverrides }] } });
    await poll(async () => (await web.copy()).spec.replicas).toBe(2);
  });

  test("annotations arrive, except Kubernetes' own", async () => {
    const web = federated(Deployment, 'annotated');
    const revision = 'deployment.kubernetes.io/revision';
    await web.create({ ...deployment(), metadata: { annotations: { a: '1', [revision]: '9' } } });
    const { annotations } = (await web.copy()).metadata;
    expect([annotations.a, annotations[revision]]).toEqual(['1', undefined]);
  });

  test('a template in another version of its kind is applied in that version', async () => {
    await federateType(host, HorizontalPodAutoscaler);
    const scaler = federated(HorizontalPodAutoscaler, 'old');
    const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' };
    const template = (targetCPUUtilizationPercentage) => ({
      apiVersion: 'autoscaling/v1',
      spec: { maxReplicas: 9, scaleTargetRef, targetCPUUtilizationPercentage },
    });
    await scaler.create(template(30));
    await scaler.edit(template(40));
    expect((await scaler.copy()).spec.metrics[0].resource.target.averageUtilization).toBe(40);
  });

  test('a copy that was replaced at the same generation is repaired, and no other is written', async () => {
    const web = federated(Ingress, 'replaced');
    await web.create(ingress('web'));
    await whileAway(async () => {
      const { labels, annotations } = (await web.copy()).metadata;
      await east.delete(Ingress, web.key);
      await east.create(Ingress, {
        metadata: { ...web.key, labels, annotations },
        ...ingress('x'),
      });
    });
    expect(await web.copy()).toMatchObject(ingress('web'));
    expect([...new Set(memberWrites())]).toEqual(['Ingress replaced']);
  });
});

describe('adoption', () => {
  test('adds to an object, which then loses what the template stops stating', async () => {
    const web = federated(Deployment, 'adopted');
    const labels = { team: 'a' };
    await east.create(Deployment, { metadata: { ...web.key, labels }, ...withEnv('A', 'THEIRS') });
    await web.create(withEnv('A', 'B'));
    await web.edit(withEnv('B'));
    const copy = await web.copy();
    expect(envOf(copy).sort()).toEqual(['B', 'THEIRS']);
    expect(copy.metadata.labels).toEqual({ ...labels, ...managed });
  });

  test.for(['label', 'annotation'])('overwrites a value only when asked by a %s', async (way) => {
    const secret = federated(Secret, `differs-${way}`);
    const before = await east.create(Secret, {
      metadata: secret.key,
      stringData: { a: 'hunter2' },
    });
    await secret.create({ stringData: { a: '1' } }, { expected: eastSays('AlreadyExists') });
    await poll(secret.events).toMatch(/with other values in .data.a; to overwrite them/);
    expect(await secret.copy()).toEqual(before);
    if (way === 'label') await secret.change({ metadata: { labels: managed } });
    else
      await secret.patch({
        metadata: { annotations: { 'kubeloop.dev/overwrite-existing': 'true' } },
      });
    await poll(secret.state).toEqual(inEast);
    expect((await secret.copy()).data).toEqual({ a: btoa('1') });
  });

  test("keeps others' keys in a copy that was orphaned and is handed over again", async () => {
    const secret = federated(Secret, 'returning');
    await secret.create(
      { stringData: { a: '1' } },
      { annotations: { 'kubefed.io/orphan': 'true' } },
    );
    await secret.change({ stringData: { token: 'issued' } });
    await host.delete(federatedKind(Secret), secret.key);
    await poll(async () => (await secret.copy()).metadata.labels).toBeUndefined();
    await secret.create({ stringData: { a: '2' } }, { expected: eastSays('AlreadyExists') });
    await secret.change({ metadata: { labels: managed } }, { fieldManager: 'kubectl-label' });
    await poll(secret.state).toEqual(inEast);
    expect((await secret.copy()).data).toEqual({ a: btoa('2'), token: btoa('issued') });
  });

  test('counts a default as a value, and an equal quantity as the same', async () => {
    const withLimit = (cpu, spec = {}) => {
      const template = deployment();
      template.spec.template.spec.containers[0].resources = { limits: { cpu } };
      return { spec: { ...template.spec, ...spec } };
    };
    const web = federated(Deployment, 'defaulted');
    await east.apply(Deployment, { metadata: web.key, ...withLimit('500m') });
    const expected = eastSays('AlreadyExists');
    await web.create(withLimit('0.5', { revisionHistoryLimit: 2 }), { expected });
    expect(await web.diff(withLimit('1'))).toMatch(
      /east: AlreadyExists: it has other values in .*cpu/,
    );
    await web.edit(withLimit('0.5'));

    const service = federated(Service, 'selector');
    const selecting = (selector) => ({ spec: { selector, ports: [{ port: 80 }] } });
    await east.create(Service, { metadata: service.key, ...selecting({ a: '1' }) });
    await service.create(selecting({ a: '1', b: '2' }), { expected });
    await poll(service.events).toContain('other values in /spec/selector;');
  });
});

describe('a Job', () => {
  const finish = async (it, type = 'Complete') => {
    const time = '2026-01-01T00:00:00Z';
    const types = type === 'Complete' ? ['SuccessCriteriaMet', type] : ['FailureTarget', type];
    const conditions = types.map((name) => ({ type: name, status: 'True' }));
    const status = {
      startTime: time,
      conditions,
      ...(type === 'Complete' && { completionTime: time }),
    };
    await it.change({ status }, { subresource: 'status' });
  };
  const healthOf = async (it) => {
    const { status, reason } = findCondition(await it.get(), 'Healthy');
    return reason ?? status;
  };

  test.for([
    ['Complete', 'True'],
    ['Failed', 'Failed'],
  ])('that is %s and removed at once does not run again', async ([type, health]) => {
    const bill = federated(Job, type.toLowerCase());
    await bill.create(job({ ttlSecondsAfterFinished: 0 }));
    await operator.settled();
    // Both events arrive together, so no run reads the finished Job.
    const stall = operator.faults.stallWatches({ kind: Job });
    await finish(bill, type);
    await east.delete(Job, bill.key);
    stall.remove();
    await poll(() => healthOf(bill)).toBe(health);
    await bill.edit({ ...job({ ttlSecondsAfterFinished: 5 }), metadata: { labels: { a: 'b' } } });
    await whileAway(async () => {});
    expect([await bill.copy(), await healthOf(bill)]).toEqual([undefined, health]);
    await bill.edit(job({}, 'bill:2'));
    expect(await bill.copy()).toMatchObject(job({}, 'bill:2'));
  });

  test('that is deleted before it has finished is made again, unless that cannot be told', async () => {
    const timed = federated(Job, 'timed');
    await timed.create(job({ ttlSecondsAfterFinished: 1 }));
    await east.delete(Job, timed.key);
    await poll(timed.copy).toBeDefined();
    await whileAway(() => east.delete(Job, timed.key));
    expect([await timed.copy(), await timed.state()]).toEqual([undefined, eastSays('JobRemoved')]);
  });

  test('runs in a rebuilt member, and under another name', async () => {
    const [first, clone] = ['first', 'clone'].map((name) => federated(Job, name));
    await first.create(job());
    await finish(first);
    await poll(() => healthOf(first)).toBe('True');
    await east.delete(Job, first.key);
    await operator.settled();
    const { annotations } = (await first.get()).metadata;
    await clone.create(job(), { annotations });
    expect([await first.copy(), await clone.copy()]).toEqual([undefined, expect.anything()]);
    const runs = annotations['kubeloop.dev/job-runs'].replace(/@\w{8}/, '@00000000');
    await first.patch({ metadata: { annotations: { 'kubeloop.dev/job-runs': runs } } });
    await poll(first.copy).toBeDefined();
  });
});

describe('a copy that an earlier controller wrote', () => {
  const managers = ['controller-manager', 'federation/sync-deployments.apps'];
  const webs = managers.map((_manager, at) => federated(Deployment, `inherited-${at}`));
  const [service, typo, replaced, unrecorded] = [
    federated(Service, 'dormant'),
    federated(ConfigMap, 'typo'),
    federated(Ingress, 'inherited'),
    federated(ConfigMap, 'unrecorded'),
  ];
  const annotations = { 'example.com/internal': 'true' };
  const dormant = { metadata: { labels: { a: '1' }, annotations }, ...nodePort(30071) };

  test('is not written at the takeover, and what it lacks is reported', async () => {
    await whileAway(async () => {
      for (const [at, web] of webs.entries())
        await web.leaveBehind(withEnv('A', 'B'), withEnv('A', 'B'), managers[at]);
      await service.leaveBehind(dormant, { ...dormant, ...nodePort(30070) });
      await typo.leaveBehind({ data: { a: '1' }, imutable: true }, { data: { a: '1' } });
      await replaced.leaveBehind(ingress('web'), ingress('web'));
      await unrecorded.leaveBehind(
        { metadata: { annotations }, data: { a: '1' } },
        { data: { a: '1' } },
      );
      await host.delete(PropagatedVersion, inShop('configmap-unrecorded'));
      await webs[0].change({ metadata: { annotations: { theirs: 'yes' } } });
    });
    expect(memberWrites()).toEqual([]);
    for (const it of [...webs, typo, replaced]) expect(await it.state()).toEqual(inEast);
    for (const it of [service, unrecorded])
      expect(await it.state()).toEqual(eastSays('ValuesWithheld'));
    await poll(service.events).toContain(
      'states /metadata/annotations/example.com~1internal, /spec/ports/0/nodePort, which cluster "east"',
    );
  });

  test('is repaired without what was ignored, until the template is edited', async () => {
    await service.change({ metadata: { labels: { a: 'drift' } } });
    await typo.change({ data: { a: 'drift' } });
    await poll(async () => (await service.copy()).metadata.labels.a).toBe('1');
    await poll(async () => (await typo.copy()).data.a).toBe('1');
    await poll(typo.events).toContain('unknown field "imutable"');
    await whileAway(async () => {});
    expect(memberWrites()).toEqual([]);
    const seen = async () => {
      const { metadata, spec } = await service.copy();
      return [metadata.annotations['example.com/internal'], spec.ports[0].nodePort];
    };
    expect(await seen()).toEqual([undefined, 30070]);
    expect(await typo.state()).toEqual(eastSays('ValuesWithheld'));
    await service.edit({ ...dormant, metadata: { annotations } });
    expect(await seen()).toEqual(['true', 30071]);
    expect((await service.copy()).metadata.labels).toEqual(managed);
  });

  test.for([0, 1])('loses what the template stops stating, as diff foretells: %s', async (at) => {
    const web = webs[at];
    await web.change({ metadata: { labels: { theirs: 'yes' } } });
    expect((await web.diff(withEnv('A'))).split('\n').filter((it) => /^ +[-+]/.test(it))).toEqual([
      '    - /spec/template/spec/containers/0/env/1/name: "B"',
      '    - /spec/template/spec/containers/0/env/1/value: "1"',
    ]);
    await web.edit(withEnv('A'));
    const copy = await web.copy();
    expect([envOf(copy), copy.metadata.labels.theirs]).toEqual([['A'], 'yes']);
  });

  test('is told from its replacement by its UID', async () => {
    await whileAway(async () => {
      await east.delete(Ingress, replaced.key);
      await east.create(Ingress, {
        metadata: { ...replaced.key, labels: managed },
        ...ingress('x'),
      });
    });
    expect(await replaced.copy()).toMatchObject(ingress('web'));
  });

  test('loses only what came from a template, whoever wrote it first', async () => {
    const [adopted, restored] = ['was-adopted', 'restored'].map((name) =>
      federated(ConfigMap, name),
    );
    const data = { a: '1', old: '1' };
    await whileAway(async () => {
      await adopted.leaveBehind({ data }, { data });
      const entry = (manager, time, fieldsV1) => ({
        manager,
        time,
        fieldsV1,
        operation: 'Update',
        apiVersion: 'v1',
        fieldsType: 'FieldsV1',
      });
      await adopted.change({ metadata: { annotations: { theirs: 'yes' } } });
      const managedFields = [
        entry('kubectl-create', '2026-01-01T00:00:00Z', {
          'f:data': { '.': {}, 'f:a': {}, 'f:old': {} },
          'f:metadata': { 'f:annotations': { '.': {}, 'f:theirs': {} } },
        }),
        entry('controller-manager', '2026-01-02T00:00:00Z', {
          'f:metadata': { 'f:labels': { 'f:kubefed.io/managed': {} } },
        }),
      ];
      await adopted.change({ metadata: { managedFields } });
      await adopted.change({ data: { token: 'issued' } }, { fieldManager: 'kubectl-create' });
      await restored.leaveBehind({ data }, { data: { ...data, token: 'issued' } }, 'restore-tool');
      await restored.change({ metadata: { annotations: { theirs: 'yes' } } });
    });
    for (const it of [adopted, restored]) {
      await it.edit({ data: { a: '2' } });
      const copy = await it.copy();
      expect([copy.data, copy.metadata.annotations.theirs]).toEqual([
        { a: '2', token: 'issued' },
        'yes',
      ]);
    }
  });

  test('is written for a key added to its selector, and not for an annotation', async () => {
    const [selecting, secret] = [federated(Service, 'selecting'), federated(Secret, 'annotated')];
    const template = { spec: { selector: { app: 'web' }, ports: [{ port: 80 }] } };
    await whileAway(async () => {
      await selecting.leaveBehind(template, template);
      await selecting.change({ spec: { selector: { track: 'x' } } });
      await secret.leaveBehind({ stringData: { a: '1' } }, { stringData: { a: '1' } });
      await secret.change({ metadata: { annotations: { theirs: 'yes' } } });
    });
    expect([...new Set(memberWrites())]).toEqual(['Service selecting']);
    expect((await selecting.copy()).spec.selector).toEqual({ app: 'web' });
  });

  test('stays dormant through scaling, restores, a lost label and a rollback', async () => {
    const web = federated(Deployment, 'sleeper');
    const { spec } = withEnv('A', 'A');
    const template = { metadata: { annotations }, spec: { ...spec, minReadySecond: 5 } };
    const withheld = eastSays('ValuesWithheld');
    const seen = async () => {
      const copy = await web.copy();
      return [
        copy.metadata.annotations?.['example.com/internal'],
        copy.spec.replicas,
        copy.spec.template.spec.containers[0].image,
      ];
    };
    await whileAway(() => web.leaveBehind(template, { spec }));
    await web.edit({ ...template, spec: { ...template.spec, replicas: 2 } }, withheld);
    await whileAway(() => host.delete(PropagatedVersion, inShop('deployment-sleeper')));
    await whileAway(async () => {
      const { metadata, spec } = await web.copy();
      await east.delete(Deployment, web.key);
      await east.create(Deployment, {
        metadata: { ...web.key, annotations: metadata.annotations },
        spec,
      });
    });
    expect([await web.state(), await seen()]).toEqual([withheld, [undefined, 2, 'web:1']]);

    const report = async (conditions) => {
      const { metadata } = await web.copy();
      const counts = { replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2 };
      const status = { ...counts, observedGeneration: metadata.generation, conditions };
      await web.change({ status }, { subresource: 'status' });
      await operator.settled();
    };
    const stages = '[{clusters: [east], onFailure: rollback}]';
    await web.patch({ metadata: { annotations: { 'kubeloop.dev/rollout-stages': stages } } });
    await report([
      { type: 'Available', status: 'True' },
      { type: 'Progressing', status: 'True', reason: 'NewReplicaSetAvailable' },
    ]);
    await web.edit({
      metadata: { annotations },
      spec: { ...deployment('web:bad').spec, replicas: 2 },
    });
    expect(await seen()).toEqual(['true', 2, 'web:bad']);
    await report([{ type: 'Progressing', status: 'False', reason: 'ProgressDeadlineExceeded' }]);
    await poll(seen).toEqual([undefined, 2, 'web:1']);
  });
});
