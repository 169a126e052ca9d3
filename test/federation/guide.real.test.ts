import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { Deployment, ReplicaSet, StatefulSet } from 'kubeloop/api/apps/v1';
import { ConfigMap, Event, Secret, Service, ServiceAccount } from 'kubeloop/api/core/v1';
import { Ingress } from 'kubeloop/api/networking/v1';
import { Role, RoleBinding } from 'kubeloop/api/rbac/v1';
import { KubeFedConfig, PolicyBinding, PropagationPolicy } from 'kubeloop/federation';
import { isConditionTrue } from 'kubeloop/status';
import { startCluster, startOperator, workloadStandIns } from 'kubeloop/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { writePrograms } from '../control-plane/scratch.js';
import { launch, root } from '../support/command.js';
import { writeContexts } from './contexts.js';
import { inShop, own, system } from './rig.js';

// The tests of this file follow one installation, in order: the one that the guide makes.
const guide = readFileSync(join(root, 'docs/guides/fleet.md'), 'utf8');
const blocks = (language) =>
  [...guide.matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\`$`, 'gms'))].map(([, it]) => it);
const unrun = new Set(blocks('sh'));
const main = join(root, 'dist/cli/main.js');
const samples = join(root, '../shared/samples/karmada');
const long = { timeout: 240_000 };
const soon = (read) => expect.poll(read, { timeout: 60_000, interval: 100 });

let clusters, hub, members, cwd, kubeconfig, standIns, federation, agent;

beforeAll(async () => {
  clusters = await Promise.all([
    startCluster({
      controllers: ['deployment-controller'],
      // No Pod runs here, so the webhooks' Service would lead nowhere.
      apiServerFlags: [
        '--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook',
      ],
    }),
    startCluster({ controllers: ['serviceaccount-token-controller'] }),
    startCluster(),
  ]);
  [hub, ...members] = clusters.map(({ client }) => client);
  standIns = await Promise.all(
    clusters
      .slice(1)
      .map((it) => startOperator(workloadStandIns().operator, it, { clock: 'real' })),
  );

  cwd = dirname(clusters[0].kubeconfig);
  kubeconfig = writeContexts({ hub: clusters[0], member1: clusters[1], member2: clusters[2] });
  const [web, region] = blocks('yaml');
  writeFileSync(join(cwd, 'web.yaml'), web);
  writeFileSync(join(cwd, 'region.yaml'), region);
  writePrograms(join(cwd, 'bin'), {
    kubeloop: `exec '${process.execPath}' '${main}' "$@"`,
    kubectl: `exec '${clusters[0].kubectl}' --cache-dir '${cwd}/cache' "$@"`,
  });
});

afterAll(async () => {
  await Promise.all([federation, agent, ...(standIns ?? [])].map((it) => it?.stop()));
  await Promise.all(clusters?.map((cluster) => cluster.stop()) ?? []);
});

async function shell(script, expectedCode = 0) {
  const PATH = `${join(cwd, 'bin')}${delimiter}${process.env.PATH}`;
  const env = { PATH, KUBECONFIG: kubeconfig, IMAGE: 'example.com/kubeloop:1' };
  const { exited } = launch('bash', ['-eo', 'pipefail', '-c', script], { cwd, env });
  const { code, stdout, stderr } = await exited;
  expect(code, `${script}\n${stdout}${stderr}`).toBe(expectedCode);
  return stdout;
}

/** Runs the guide's block of commands that has these words. */
function follow(words) {
  const block = blocks('sh').find((it) => it.includes(words));
  unrun.delete(block);
  return shell(block);
}

/** Plays the kubelet for a Deployment of the manifests: its arguments, with its account's rights. */
async function runPod(cluster, name) {
  await soon(() => cluster.client.get(Deployment, own(name))).toBeDefined();
  const { spec } = (await cluster.client.get(Deployment, own(name))).spec.template;
  const account = await cluster.addServiceAccount(own(spec.serviceAccountName));
  const ports = ['health-probe', 'metrics', 'webhook'].map((it) => `--${it}-bind-address=0`);
  const args = [...spec.containers[0].args, ...ports, '--kubeconfig', account.kubeconfig];
  const child = spawn(process.execPath, [main, ...args], { stdio: ['ignore', 'ignore', 'pipe'] });
  const closed = once(child, 'close');
  const pod = { log: '', stop: () => (child.kill(), closed) };
  child.stderr.on('data', (chunk) => (pod.log += chunk));
  return pod;
}

const inMembers = (kind, key, read = (it) => it) =>
  Promise.all(members.map(async (it) => it.get(kind, key).then((copy) => copy && read(copy))));
const replicas = (key = inShop('web')) =>
  inMembers(Deployment, key, ({ spec, status }) => `${status.readyReplicas ?? 0}/${spec.replicas}`);

/** Follows both members' Deployments, and gives the fewest ready replicas that they had together. */
async function fewestReadyDuring(work) {
  const ready = await inMembers(Deployment, inShop('web'), (it) => it.status.readyReplicas);
  let fewest = Infinity;
  const stop = new AbortController();
  const watching = members.map(async (client, at) => {
    for await (const { type, object } of client.watch(Deployment, {
      namespace: 'shop',
      signal: stop.signal,
    })) {
      if (object.metadata.name !== 'web') continue;
      ready[at] = type === 'DELETED' ? 0 : object.status.readyReplicas;
      fewest = Math.min(fewest, (ready[0] ?? 0) + (ready[1] ?? 0));
    }
  });
  const ended = Promise.allSettled(watching);
  await work().finally(() => stop.abort());
  await ended;
  return fewest;
}

test('the guide installs the hub, and joins a pushed and a pulled member', long, async () => {
  await follow('manifests federation');
  await hub.patch(KubeFedConfig, own('kubefed'), {
    spec: {
      clusterHealthCheck: { period: '1s', timeout: '3s', failureThreshold: 4 },
      controllerDuration: { unavailableDelay: '1s' },
    },
  });
  federation = await runPod(clusters[0], 'federation');
  await Promise.all([
    follow('fed join'),
    runPod(clusters[2], 'federation-agent').then((pod) => (agent = pod)),
  ]);
  const tokens = (await hub.list(Secret, { namespace: system })).filter(({ data }) => data?.token);
  expect(tokens.map(({ metadata }) => metadata.generateName)).toEqual(['member1-']);
});

test('its Deployment is divided and overridden, and does not run in the hub', long, async () => {
  await follow('create namespace');
  await follow('apply -f web.yaml');
  await soon(replicas).toEqual(['2/2', '2/2']);
  await soon(() => follow('fed status')).toBe(blocks('text')[0]);
  await soon(async () =>
    (await hub.list(Event, { namespace: 'shop' })).map(({ message }) => message).join(),
  ).toContain('its workloads run in the members');
  expect(await hub.list(ReplicaSet)).toMatchObject([{ metadata: { namespace: system } }]);

  expect(await follow('fed diff')).toMatch(/member1[^]*\+.*"us"\n.*member2[^]*\+.*"eu"/);
  await soon(() =>
    inMembers(
      Deployment,
      inShop('web'),
      (it) => it.spec.template.spec.containers[0].env?.[0].value,
    ),
  ).toEqual(['us', 'eu']);
  await soon(() => follow('fed status')).toBe(blocks('text')[0]);
});

test('a drain and its end never leave fewer than four ready replicas', long, async () => {
  const fewest = await fewestReadyDuring(async () => {
    await follow('fed drain');
    expect(await replicas()).toEqual([undefined, '4/4']);
    await follow('fed uncordon');
    await soon(replicas).toEqual(['2/2', '2/2']);
  });
  expect(fewest).toBe(4);
});

test('the replicas leave a member that dies, and come back', long, async () => {
  const annotations = { 'kubeloop.dev/failback-after': '2s' };
  await hub.patch(PropagationPolicy, inShop('web'), { metadata: { annotations } });
  await follow('--replicas 0');
  await agent.stop();
  await soon(replicas).toEqual(['4/4', '2/2']);

  const fewest = await fewestReadyDuring(async () => {
    await follow('--replicas 1');
    agent = await runPod(clusters[2], 'federation-agent');
    await soon(replicas).toEqual(['2/2', '2/2']);
  });
  expect(fewest).toBe(4);
  expect([...unrun]).toEqual([]);
});

test("an application's folder arrives whole, with one policy", long, async () => {
  await shell(`
    kubectl create namespace wiki
    kubectl label namespace wiki kubeloop.dev/templates-only=true
    kubectl -n wiki apply -f '${join(root, 'test/federation/wiki')}'
    kubeloop fed federate namespace wiki`);
  const namespace = 'wiki';
  await soon(async () =>
    (await hub.list(PolicyBinding, { namespace }))
      .filter((it) => isConditionTrue(it, 'Propagation'))
      .map(({ metadata }) => metadata.name),
  ).toHaveLength(9);
  const inWiki = (name) => ({ namespace, name });
  for (const kind of [ConfigMap, Ingress, Role, RoleBinding, Service, ServiceAccount])
    expect(await inMembers(kind, inWiki('wiki'), Boolean), kind.kind).toEqual([true, true]);
  expect(await inMembers(Secret, inWiki('database'), ({ data }) => atob(data.password))).toEqual([
    'not-a-real-one',
    'not-a-real-one',
  ]);
  await soon(() => replicas(inWiki('wiki'))).toEqual(['2/2', '2/2']);
  expect(await inMembers(StatefulSet, inWiki('database'), (it) => it.spec.replicas)).toEqual([
    1, 1,
  ]);
  // An address that the hub assigned may be taken in a member, or outside its range.
  const statedIp = ({ metadata }) => JSON.stringify(metadata.managedFields).includes('f:clusterIP');
  expect(await inMembers(Service, inWiki('wiki'), statedIp)).toEqual([false, false]);
});

test("Karmada's samples work unchanged", long, async ({ skip }) => {
  skip(!existsSync(samples), `${samples} is missing`);
  await shell(`
    cd '${samples}'
    kubectl apply -f nginx -f guestbook/guestbooks-crd.yaml
    kubectl wait crd guestbooks.webapp.my.domain --for condition=Established
    kubectl apply -f guestbook`);
  const nginx = { namespace: 'default', name: 'nginx' };
  await soon(() => replicas(nginx)).toEqual(['1/1', '1/1']);
  await soon(() => inMembers(Deployment, nginx, ({ metadata }) => metadata)).toMatchObject([
    { annotations: { env: 'skoala-stage' } },
    { labels: { env: 'skoala-dev', 'env-stat': 'skoala-stage' } },
  ]);
  const [first, second] = await inMembers(Deployment, nginx, ({ metadata }) => metadata);
  expect([first.labels.env, second.annotations.env, second.labels.bar]).toEqual([
    undefined,
    undefined,
    undefined,
  ]);

  const named = { group: 'webapp.my.domain', kind: 'Guestbook' };
  const Guestbook = await hub.kind(named);
  await soon(() => members[0].get(Guestbook, 'guestbook-sample').catch(String)).toMatchObject({
    metadata: { annotations: { OverridePolicy: 'test' } },
    spec: { size: 4, alias: 'Name' },
  });
  expect(await members[1].kind(named)).toBeUndefined();
});

test('the printed roles allowed all that the hub and the agent did', () => {
  expect(`${federation.log}${agent.log}`.match(/.*forbidden.*/gi)).toBeNull();
});
