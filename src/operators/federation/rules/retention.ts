import { KubeloopError, type KubernetesObject } from '../../../index.js';
import { isRecord } from '../../shared.js';
import { at, copyOf, put, stepsOf, type Json } from './json.js';

interface Retention {
  readonly retainReplicas?: boolean;
  /** JSON pointers, in which `*` stands for every position of a list. */
  readonly fields?: readonly string[];
}

type Rule = (wanted: Json, live: KubernetesObject) => void;

/** What a server adds to the Pod template of a Job. */
export const jobLabels = ['controller-uid', 'job-name'].flatMap((name) => [
  name,
  `batch.kubernetes.io/${name}`,
]);

// By kind, the fields that a member assigns. An update without them is refused, or they are
// assigned again.
const rules = new Map<string, Rule>([
  ['Service', retainService],
  ['ServiceAccount', (wanted, live) => keepUnlessStated(wanted, live, '/secrets')],
  [
    'PersistentVolumeClaim',
    (wanted, live) => keepUnlessStated(wanted, live, '/spec/volumeName', '/spec/storageClassName'),
  ],
  ['PersistentVolume', (wanted, live) => keepUnlessStated(wanted, live, '/spec/claimRef')],
  [
    'ClusterRole',
    (wanted, live) => {
      if (wanted.aggregationRule) keep(wanted, live, '/rules');
    },
  ],
  [
    'Job',
    (wanted, live) => {
      if (at(wanted, 'spec', 'manualSelector') === true) return;
      const labels = jobLabels.map(
        (name) => `/spec/template/metadata/labels/${name.replace('/', '~1')}`,
      );
      keepUnlessStated(wanted, live, '/spec/selector', ...labels);
    },
  ],
]);

/** Copies into `wanted` the fields of the member's object that an update must keep. */
export function retain(wanted: Json, live: KubernetesObject, retention: Retention): void {
  keep(wanted, live, '/metadata/annotations', '/metadata/finalizers');
  rules.get(live.kind)?.(wanted, live);
  if (retention.retainReplicas) keep(wanted, live, '/spec/replicas');
  keep(wanted, live, ...(retention.fields ?? []));
}

/**
 * Keeps a Deployment's revision annotation, even against an override: its controller would restore
 * it at once.
 */
export function retainRevision(wanted: Json, live: KubernetesObject): void {
  if (live.kind !== 'Deployment') return;
  keepUnlessStated(wanted, live, '/metadata/annotations/deployment.kubernetes.io~1revision');
}

function retainService(wanted: Json, live: KubernetesObject): void {
  for (const name of ['clusterIP', 'clusterIPs', 'healthCheckNodePort']) {
    if (at(live, 'spec', name)) keep(wanted, live, `/spec/${name}`);
  }
  const [ports, livePorts] = [wanted, live].map((it) => at(it, 'spec', 'ports') ?? []);
  if (!Array.isArray(ports) || !Array.isArray(livePorts))
    throw new KubeloopError('cannot retain node ports: spec.ports is not a list');
  for (const port of ports.filter(isRecord)) {
    const livePort: unknown = livePorts.find((other) =>
      ['name', 'protocol', 'port'].every((name) => at(other, name) === at(port, name)),
    );
    keep(port, livePort, '/nodePort');
  }
}

function keepUnlessStated(wanted: Json, live: unknown, ...pointers: string[]): void {
  const isUnstated = (pointer: string): boolean => {
    const value = at(wanted, ...stepsOf(pointer)) ?? [];
    return Array.isArray(value) && value.length === 0;
  };
  keep(wanted, live, ...pointers.filter(isUnstated));
}

function keep(wanted: Json, live: unknown, ...pointers: string[]): void {
  for (const pointer of pointers) copyPath(wanted, live, stepsOf(pointer), pointer);
}

/** Returns `wanted` with the live value at the path, or as it is where the member has none. */
function copyPath(wanted: unknown, live: unknown, steps: string[], pointer: string): unknown {
  const [step, ...rest] = steps;
  if (live === undefined || live === null) return wanted;
  if (step === undefined) return copyOf(live);
  if (Array.isArray(live)) {
    if (!Array.isArray(wanted)) return wanted;
    return wanted.map((item: unknown, index) =>
      step === '*' || step === String(index) ? copyPath(item, live[index], rest, pointer) : item,
    );
  }
  const value = copyPath(at(wanted, step), at(live, step), rest, pointer);
  if (value === undefined) return wanted;
  const parent = wanted ?? {};
  if (!isRecord(parent))
    throw new KubeloopError(`cannot retain ${pointer}: the template has no mapping above ${step}`);
  put(parent, step, value);
  return parent;
}
