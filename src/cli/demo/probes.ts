// The tenant's objects, each described in a few words from what its cluster holds.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Deployment } from '../../api/apps/v1.js';
import { Namespace, PersistentVolumeClaim, Pod } from '../../api/core/v1.js';
import type { KubernetesObject, Resource } from '../../index.js';
import { formatPlural } from '../../objects/resource.js';
import { formatKey, type ObjectKey } from '../../objects/types.js';
import {
  KubeFedCluster,
  PolicyBinding,
  type FederatedObject,
} from '../../operators/federation/index.js';
import { defaultNamespace } from '../../operators/federation/tools.js';
import { HttpSource, VolumePopulator } from '../../operators/populator/index.js';
import { ResourceGroup } from '../../operators/resource-group/index.js';
import { computeStatus } from '../../status.js';
import { catalog } from './catalog.js';
import type { Check } from './check.js';
import type { ClusterName, MemberName, DemoFleet } from './demo-fleet.js';
import { FederatedDeployment } from './tenant.js';

export type Probe = Omit<Check, 'expected'>;

export function probesOf({ clusters, pathOf }: DemoFleet, namespace: string) {
  const probe = <T extends KubernetesObject>(
    cluster: ClusterName,
    kind: Resource<T>,
    key: ObjectKey,
    describe: (object: T) => string | Promise<string>,
  ): Probe => ({
    cluster,
    subject: `${kind.kind} ${formatKey(key)}`,
    async read(signal) {
      const object = await clusters[cluster].client.get(kind, key, { signal });
      return object ? describe(object) : 'not found';
    },
  });
  const own = (name: string): ObjectKey => ({ namespace, name });
  return {
    registration: probe(
      'hub',
      VolumePopulator,
      { name: formatPlural(HttpSource) },
      () => 'registered',
    ),
    namespace: probe('hub', Namespace, { name: namespace }, describeNamespace),
    member: (name: MemberName) =>
      probe('hub', KubeFedCluster, { namespace: defaultNamespace, name }, describeMember),
    application: probe('hub', FederatedDeployment, own('web'), describePropagation),
    copy: (name: MemberName) => probe(name, Deployment, own('web'), describeDeployment),
    binding: probe('hub', PolicyBinding, own('api-deployment'), describeSchedule),
    share: (name: MemberName) => probe(name, Deployment, own('api'), describeReplicas),
    volume: probe('hub', PersistentVolumeClaim, own('catalog'), (claim) =>
      describeVolume(claim, pathOf),
    ),
    importer: probe('hub', Pod, own('import'), ({ status }) => status?.phase ?? 'Pending'),
    group: probe('hub', ResourceGroup, own('shop'), describeGroup),
  };
}

function describeNamespace({ metadata: { labels = {}, annotations = {} } }: Namespace): string {
  if (labels['kubeloop.dev/initialized'] !== 'true')
    return annotations['kubeloop.dev/init-failures'] ?? 'not initialized';
  const targets = annotations['kubeloop.dev/initialized-by']?.match(/[^\s,]+(?=\/)/g) ?? [];
  return `initialized by ${targets.toSorted().join(' and ')}`;
}

function describeMember({ status }: KubeFedCluster): string {
  const holding = status?.conditions?.find((condition) => condition.status === 'True');
  return holding?.type ?? 'not ready';
}

function describePropagation({ metadata, status }: FederatedObject): string {
  if (!status || status.observedGeneration !== metadata.generation) return 'not yet observed';
  const states = status.clusters?.map((entry) => `${entry.name} ${entry.status ?? 'in sync'}`);
  return states?.join(', ') || 'placed nowhere';
}

function describeDeployment(deployment: Deployment): string {
  const image = deployment.spec?.template.spec?.containers[0]?.image;
  return `${image}, ${computeStatus(deployment).status}`;
}

function describeSchedule({ spec }: PolicyBinding): string {
  const shares = spec.schedule.clusters.map(({ name, replicas }) => `${replicas} in ${name}`);
  return shares.join(', ') || 'placed nowhere';
}

function describeReplicas({ spec, status }: Deployment): string {
  return `${status?.readyReplicas ?? 0} of ${spec?.replicas} ready`;
}

async function describeVolume(
  claim: PersistentVolumeClaim,
  pathOf: DemoFleet['pathOf'],
): Promise<string> {
  const phase = claim.status?.phase ?? 'Pending';
  if (phase !== 'Bound') return phase;
  const text = await readFile(join(pathOf(claim), catalog.fileName), 'utf8');
  return `Bound, ${catalog.fileName} ${text === catalog.text ? 'as served' : `holds ${text}`}`;
}

function describeGroup(group: ResourceGroup): string {
  const members = group.status?.resourceStatuses ?? [];
  const behind = members.filter(({ status }) => status !== 'Current');
  const verdict = computeStatus(group).status;
  if (behind.length === 0) return `${verdict}, with all ${members.length} objects`;
  return `${verdict}, waiting for ${behind.map(({ kind, name }) => `${kind} ${name}`).join(', ')}`;
}
