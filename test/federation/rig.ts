import { defineResource, isAlreadyExists } from 'kubeloop';
import { ConfigMap, Event, Namespace, Secret } from 'kubeloop/api/core/v1';
import {
  agentOperator,
  defaultTypeConfigs,
  federatedKind,
  FederatedTypeConfig,
  federationOperator,
  KubeFedCluster,
  KubeFedConfig,
} from 'kubeloop/federation';
import { installCrds, startFakeCluster, startOperator } from 'kubeloop/testing';
import { expect, onTestFinished } from 'vitest';
import {
  credentialOf,
  hubObjectsOf,
  pulledClusterOf,
} from '../../src/operators/federation/admin/pull-objects.js';
import { typeConfigOf } from '../../src/operators/federation/api/federated.js';
import { workNamespaceOf } from '../../src/operators/federation/rules/work.js';

export const system = 'kube-federation-system';
export const everywhere = { clusterSelector: {} };
export const only = (...names) => ({ clusters: names.map((name) => ({ name })) });
export const inShop = (name) => ({ namespace: 'shop', name });
export const own = (name) => ({ namespace: system, name });
export const FederatedNamespace = federatedKind(Namespace);
export const FederatedConfigMap = federatedKind(ConfigMap);
/** Lets a federated object take over the differing copies that an earlier one of its name left. */
export const overwriting = { 'kubeloop.dev/overwrite-existing': 'true' };
export const managed = { 'kubefed.io/managed': 'true' };

/** The controllers alone, which must be safe with nothing checking what they read. */
export const withoutWebhooks = (options?) => ({ ...federationOperator(options), webhooks: [] });

export async function join(host, name, { server, tls, credentials }, labels = {}) {
  const stringData = { token: credentials?.token ?? 'unused' };
  await host.create(Secret, { metadata: own(name), stringData });
  await host.create(KubeFedCluster, {
    metadata: { ...own(name), labels },
    spec: { apiEndpoint: server, secretRef: { name }, caBundle: tls?.ca && btoa(tls.ca) },
  });
}

/**
 * What `fed join --pull` makes, for in-memory clusters, which issue and check no tokens. A member that is
 * joined already becomes pulled. `via` is how its agent reaches the hub.
 */
export async function joinPulled(hub, name, member, labels = {}, via = hub.connection) {
  const ensure = (client, { kind, object }) =>
    client.create(kind, object).catch((error) => {
      if (!isAlreadyExists(error)) throw error;
      return client.patch(kind, object, object);
    });
  const namespace = workNamespaceOf(system, name);
  const clusterId = (await member.client.get(Namespace, 'kube-system')).metadata.uid;
  for (const it of hubObjectsOf(system, namespace, 10_000)) await ensure(hub.client, it);
  await ensure(member.client, { kind: Namespace, object: { metadata: { name: system } } });
  const settings = { member: name, namespace, clusterId, connection: via, tokenSeconds: 600 };
  await ensure(member.client, credentialOf(system, { ...settings, renewAt: undefined }));
  const { annotations, spec } = pulledClusterOf(clusterId);
  const object = { metadata: { ...own(name), labels, annotations }, spec };
  await ensure(hub.client, { kind: KubeFedCluster, object });
}

export async function readinessOf(host, name) {
  return (await host.get(KubeFedCluster, own(name)))?.status?.conditions[0].reason;
}

export async function startAgent(member) {
  const agent = await startOperator(() => agentOperator(), member, {
    clock: 'real',
    installCrds: false,
  });
  onTestFinished(() => agent.stop());
  return agent;
}

export async function install(host, { config = {}, types = ['configmaps'] } = {}) {
  await host.create(Namespace, { metadata: { name: system } });
  await host.create(KubeFedConfig, {
    metadata: own('kubefed'),
    spec: { scope: 'Cluster', ...config },
  });
  for (const type of defaultTypeConfigs()) {
    if (['namespaces', ...types].includes(type.metadata.name!))
      await host.create(FederatedTypeConfig, type);
  }
}

/** Enables a type that is not among the defaults, and returns its federated kind. */
export async function federateType(host, target) {
  const kind = federatedKind(target);
  await installCrds(host, [kind]);
  await host.create(FederatedTypeConfig, typeConfigOf(target, kind, system));
  return kind;
}

export async function federateNamespace(host, name, spec = { placement: everywhere }) {
  await host.create(Namespace, { metadata: { name } });
  await host.create(FederatedNamespace, { metadata: { namespace: name, name }, spec });
}

/** `True`, or the reason, and each cluster's code. Nothing while the last change has not been seen. */
export async function stateOf(host, kind, key) {
  const { metadata, status } = (await host.get(kind, key)) ?? {};
  if (!status || status.observedGeneration !== metadata.generation) return undefined;
  const codes = (status.clusters ?? []).map((it) => [it.name, it.status ?? 'ok']);
  return {
    is: status.conditions[0].reason ?? status.conditions[0].status,
    ...Object.fromEntries(codes),
  };
}

export async function eventsOf(host, name) {
  const events = await host.list(Event, { fields: { 'involvedObject.name': name } });
  return events.map(({ reason, message }) => `${reason}: ${message}`).join('\n');
}

export async function fakeCluster(options?) {
  const cluster = await startFakeCluster(options);
  onTestFinished(() => cluster.stop());
  return cluster;
}

/** With no federated kinds but those of these types, since installing CRDs is most of a start. */
export function ownCrds(types = ['configmaps'], options?) {
  const plurals = ['namespaces', ...types].map((type) => `federated${type.split('.')[0]}`);
  const needed = federationOperator(options).resources!.filter(
    ({ group, plural }) => group !== FederatedNamespace.group || plurals.includes(plural),
  );
  return [KubeFedConfig, KubeFedCluster, FederatedTypeConfig, ...needed];
}

/** A running federation of in-memory clusters, with the namespace `shop` in `east` and `west`. `pulled` names those that get an agent. */
export async function fakeFederation({ before = async (_clusters) => {}, ...options } = {}) {
  const [hub, east, west] = await Promise.all([
    fakeCluster({ crds: ownCrds(options.types, options.operator) }),
    fakeCluster(),
    fakeCluster(),
  ]);
  const host = hub.client;
  await install(host, options);
  const { pulled = [] } = options;
  const members = { east, west };
  for (const [name, region] of [
    ['east', 'us'],
    ['west', 'eu'],
  ] as const) {
    if (pulled.includes(name)) await joinPulled(hub, name, members[name], { region });
    else await join(host, name, members[name].connection, { region });
  }
  await federateNamespace(host, 'shop');
  const clusters = { hub, host, east: east.client, west: west.client };
  await before(clusters);
  const make = () =>
    withoutWebhooks({
      maxRemovals: options.maxRemovals,
      rules: options.rules,
      ...options.operator,
    });
  const start = async () => {
    const started = await startOperator(make, hub, { clock: 'real', installCrds: false });
    onTestFinished(() => started.stop());
    return started;
  };
  const operator = await start();
  const agents = {};
  for (const name of pulled) {
    agents[name] = await startAgent(members[name]);
    await expect.poll(() => readinessOf(host, name)).toBe('ClusterReady');
  }
  return {
    ...clusters,
    members,
    agents,
    operator,
    /** Stops the operator, makes the change, and gives the next operator. */
    async whileDown(change) {
      await operator.stop();
      await change();
      return start();
    },
    create: (name, spec = {}, annotations?) =>
      host.create(FederatedConfigMap, {
        metadata: { ...inShop(name), annotations },
        spec: { placement: everywhere, template: { data: { a: '1' } }, ...spec },
      }),
    edit: (name, spec) => host.patch(FederatedConfigMap, inShop(name), { spec }),
    state: (name, kind = FederatedConfigMap) => stateOf(host, kind, inShop(name)),
    /** The data of the ConfigMap in east and west. */
    data: (name) =>
      Promise.all(
        [east, west].map(async (it) => (await it.client.get(ConfigMap, inShop(name)))?.data),
      ),
    memberWrites: () => operator.takeWrites().filter(({ cluster }) => cluster),
  };
}

export const inSync = { is: 'True', east: 'ok', west: 'ok' };

export const claim = {
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
};

const anything = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };

/** A kind whose controller names no generation in its status. */
export const Gadget = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'Gadget',
  plural: 'gadgets',
  scope: 'Namespaced',
  spec: anything,
  status: anything,
});

export const deployment = (image = 'web:1') => ({
  spec: {
    replicas: 1,
    selector: { matchLabels: { app: 'web' } },
    template: {
      metadata: { labels: { app: 'web' } },
      spec: { containers: [{ name: 'web', image }] },
    },
  },
});
