import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Node } from 'kubeloop/api/core/v1';
import { ClusterPropagationPolicy, PolicyBinding, PropagationPolicy } from 'kubeloop/federation';
import { fakeFederation, inShop } from './rig.js';

export const selecting = (kind, name?) => ({ apiVersion: kind.apiVersion, kind: kind.kind, name });
export const onlyIn = (...clusterNames) => ({ clusterAffinity: { clusterNames } });

/** The status that a Deployment's controller gives it once all of its Pods are up. */
export const rolledOut = ({ metadata, spec: { replicas } }) => ({
  observedGeneration: metadata.generation,
  replicas,
  updatedReplicas: replicas,
  readyReplicas: replicas,
  availableReplicas: replicas,
  conditions: [
    { type: 'Available', status: 'True' },
    { type: 'Progressing', status: 'True', reason: 'NewReplicaSetAvailable' },
  ],
});

export async function makeHealthy(member, name = 'web') {
  const status = rolledOut(await member.get(Deployment, inShop(name)));
  await member.patch(Deployment, inShop(name), { status }, { subresource: 'status' });
}

export async function addNode(member, allocatable = {}) {
  await member.create(Node, { metadata: { name: 'one' } });
  const status = { allocatable: { pods: '110', ...allocatable } };
  await member.patch(Node, 'one', { status }, { subresource: 'status' });
}

/** `True`, or the reason, and each member's code. Nothing while the last change has not been seen. */
export async function bindingState(host, key) {
  const { metadata, status } = (await host.get(PolicyBinding, key)) ?? {};
  if (!status || status.observedGeneration !== metadata.generation) return undefined;
  const { reason, status: is } = status.conditions.find(({ type }) => type === 'Propagation');
  const codes = (status.clusters ?? []).map((it) => [it.name, it.status ?? 'ok']);
  return { is: reason ?? is, ...Object.fromEntries(codes) };
}

/** A federation of in-memory clusters that runs with `--policies`. */
export async function policyFederation({ operator = {}, ...options } = {}) {
  const fleet = await fakeFederation({ ...options, operator: { policies: true, ...operator } });
  const { host } = fleet;
  const resourceSelectors = [selecting(ConfigMap), selecting(Deployment)];
  return {
    ...fleet,
    policy: (name, spec = {}, annotations?) =>
      host.create(PropagationPolicy, {
        metadata: { ...inShop(name), annotations },
        spec: { resourceSelectors, placement: {}, ...spec },
      }),
    clusterPolicy: (name, spec = {}) =>
      host.create(ClusterPropagationPolicy, {
        metadata: { name },
        spec: { resourceSelectors, placement: {}, ...spec },
      }),
    editPolicy: (name, spec) => host.patch(PropagationPolicy, inShop(name), { spec }),
    configMap: (name, data = { a: '1' }) =>
      host.create(ConfigMap, { metadata: inShop(name), data }),
    bound: (name) => bindingState(host, inShop(name)),
  };
}
