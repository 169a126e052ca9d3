import { field } from '../../../objects/json.js';
import { listOf, recordOf, type Doc } from '../model/document.js';
import { fieldError, invalidValue, type FieldError } from '../model/field-errors.js';
import type { KindRules } from '../model/kind.js';
import { serviceExclusions } from './exclusions.js';

type Spec = Record<string, unknown>;

const nodePorts = { first: 30_000, count: 2768 };

/** Revisions never repeat, so an address made from one is free without a search. */
function addressFor(revision: number): string {
  return `10.${96 + ((revision >> 16) % 128)}.${(revision >> 8) & 255}.${revision & 255}`;
}

function portsOf(service: Doc | undefined): Record<string, unknown>[] {
  return listOf(field(service?.spec, 'ports'));
}

function assignNodePorts(service: Doc, old: Doc | undefined, all: readonly Doc[]): void {
  const taken = new Set([...all, service].flatMap(portsOf).map(({ nodePort }) => nodePort));
  let next = nodePorts.first;
  for (const port of portsOf(service)) {
    port.nodePort ??= portsOf(old).find(({ name }) => name === port.name)?.nodePort;
    while (taken.has(next)) next++;
    if (next < nodePorts.first + nodePorts.count) port.nodePort ??= next++;
  }
}

function* validateAddress({
  type,
  clusterIP,
  clusterIPs,
  ipFamilies,
}: Spec): Generator<FieldError> {
  const path = 'spec.clusterIPs[0]';
  if (clusterIP === 'None') {
    if (type === 'ClusterIP') return;
    yield invalidValue(path, clusterIP, `may not be set to 'None' for ${type as string} services`);
  } else if (listOf<string>(ipFamilies)[0] === 'IPv6' && !String(clusterIP).includes(':')) {
    yield invalidValue(path, clusterIPs, 'expected an IPv6 value as indicated by `ipFamilies[0]`');
  }
}

function* validateChange(spec: Spec, before: Spec): Generator<FieldError> {
  const once = 'may not change once set';
  if (before.clusterIP && before.clusterIP !== spec.clusterIP) {
    yield invalidValue('spec.clusterIPs[0]', [spec.clusterIP], once);
  }
  if (spec.type !== 'LoadBalancer' || before.type !== 'LoadBalancer') return;
  if (spec.loadBalancerClass !== before.loadBalancerClass) {
    yield invalidValue('spec.loadBalancerClass', spec.loadBalancerClass, once);
  }
  const checksHealth = [spec, before].every((it) => it.externalTrafficPolicy === 'Local');
  const port = spec.healthCheckNodePort ?? before.healthCheckNodePort;
  if (checksHealth && port !== before.healthCheckNodePort) {
    yield fieldError('Forbidden', 'spec.healthCheckNodePort', 'field is immutable');
  }
}

export const serviceRules: KindRules = {
  names: 'service',
  createOnUpdate: true,
  returnsDeleted: true,
  selectable: ['spec.clusterIP', 'spec.type'],
  prepare(service, old, { store, subresource }) {
    const spec = recordOf(service.spec);
    if (subresource || spec.type === 'ExternalName') return;
    spec.clusterIP ??= field(old?.spec, 'clusterIP') ?? addressFor(store.revision);
    spec.clusterIPs ??= [spec.clusterIP];
    spec.ipFamilies ??= ['IPv4'];
    spec.ipFamilyPolicy ??= 'SingleStack';
    if (spec.type === 'NodePort' || spec.allocateLoadBalancerNodePorts) {
      assignNodePorts(service, old, store.all('services'));
    }
  },
  validate(service, old) {
    const spec = recordOf(service.spec);
    const { type, clusterIP, ports } = spec;
    const exclusions = serviceExclusions(service);
    if (type === 'ExternalName' || exclusions.length > 0) return exclusions;
    if (!ports && clusterIP !== 'None') return [fieldError('Required', 'spec.ports')];
    return [...validateAddress(spec), ...(old ? validateChange(spec, recordOf(old.spec)) : [])];
  },
};
