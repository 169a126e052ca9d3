// The subresources of a Pod that the server answers by itself: `binding` and `eviction`.
import { field, valueAt, type Fields } from '../../../objects/json.js';
import { matchesLabels, type LabelSelector } from '../../../objects/selectors.js';
import type { Call } from '../kinds/call.js';
import { draftOf, listOf, recordOf, timestamp, type Doc } from '../model/document.js';
import { badRequest, conflict, notFound, StatusError, unclassified } from '../model/status.js';
import { deleteObject, type Deletion } from './delete.js';

const budgets = 'poddisruptionbudgets.policy';
const success = { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Success', code: 201 };

export function podOf({ cluster, kind, namespace, name }: Call): Doc {
  const pod = cluster.store.collection(kind.collection).get(namespace, name);
  if (!pod) throw notFound(kind, name);
  return pod;
}

function checkName({ name }: Call, body: unknown, what: string): void {
  if (valueAt(body, ['metadata', 'name']) === name) return;
  throw badRequest(`name in URL does not match name in ${what} object`);
}

export function bind(call: Call, body: unknown): Fields {
  const { cluster, kind, name, dryRun } = call;
  checkName(call, body, 'Binding');
  const pod = podOf(call);
  const refuse = (cause: string): StatusError =>
    conflict({ group: '', plural: 'pods/binding' }, name, `pod ${name} ${cause}`);
  const taken = field(pod.spec, 'nodeName') as string | undefined;
  if ((valueAt(body, ['metadata', 'uid']) ?? pod.metadata.uid) !== pod.metadata.uid)
    throw refuse('has another UID');
  if (pod.metadata.deletionTimestamp)
    throw refuse('is being deleted, cannot be assigned to a host');
  if (taken) throw refuse(`is already assigned to node "${taken}"`);
  const spec = { ...recordOf(pod.spec), nodeName: valueAt(body, ['target', 'name']) };
  const { store } = cluster;
  if (!dryRun) store.write(store.collection(kind.collection), pod, draftOf({ ...pod, spec }));
  return success;
}

export async function evict(call: Call, body: unknown): Promise<Fields> {
  checkName(call, body, 'Eviction');
  const options: Deletion & { dryRun?: unknown } = recordOf(field(body, 'deleteOptions'));
  const dryRun = call.dryRun || listOf(options.dryRun).length > 0;
  const deleting = { ...call, subresource: '', dryRun };
  const pod = podOf(call);
  const isRunning = !['Pending', 'Succeeded', 'Failed'].includes(
    field(pod.status, 'phase') as string,
  );
  if (isRunning && !pod.metadata.deletionTimestamp) spendBudget(deleting, pod);
  await deleteObject(deleting, options);
  return success;
}

function spendBudget({ cluster: { store }, namespace, name, dryRun }: Call, pod: Doc): void {
  const [budget, another] = store
    .collection(budgets)
    .all(namespace)
    .filter(({ spec }) => {
      const selector = field(spec, 'selector') as LabelSelector | undefined;
      return selector && matchesLabels(selector, pod.metadata.labels);
    });
  if (!budget) return;
  if (another) {
    throw unclassified(
      'This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.',
    );
  }
  const status = recordOf(budget.status);
  const counts = status as Record<string, number | undefined>;
  const { observedGeneration = 0, disruptionsAllowed = 0 } = counts;
  const { currentHealthy = 0, desiredHealthy = 0 } = counts;
  const isReady = listOf(field(pod.status, 'conditions')).some(
    (it) => it.type === 'Ready' && it.status === 'True',
  );
  const sparesUnready =
    field(budget.spec, 'unhealthyPodEvictionPolicy') === 'AlwaysAllow' ||
    (currentHealthy >= desiredHealthy && desiredHealthy > 0);
  if (!isReady && sparesUnready) return;
  if (observedGeneration < budget.metadata.generation!)
    throw violation(budget, 'is still being processed by the server.', 10);
  if (disruptionsAllowed === 0)
    throw violation(
      budget,
      `needs ${desiredHealthy} healthy pods and has ${currentHealthy} currently`,
    );
  if (dryRun) return;
  const disruptedPods = { ...recordOf(status.disruptedPods), [name]: timestamp() };
  const spent = { ...status, disruptionsAllowed: disruptionsAllowed - 1, disruptedPods };
  store.write(store.collection(budgets), budget, draftOf({ ...budget, status: spent }));
}

function violation({ metadata }: Doc, cause: string, retryAfterSeconds?: number): StatusError {
  const message = `The disruption budget ${metadata.name} ${cause}`;
  return new StatusError(
    429,
    'TooManyRequests',
    "Cannot evict pod as it would violate the pod's disruption budget.",
    { causes: [{ reason: 'DisruptionBudget', message }], retryAfterSeconds },
  );
}
