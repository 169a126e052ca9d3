import { isDeepStrictEqual } from 'node:util';
import type { KubernetesObject } from 'kubeloop';
import type { OperatorRequest } from 'kubeloop/testing';

type Migration = (write: OperatorRequest, recorded: KubernetesObject) => boolean;

const initialized = 'kubeloop.dev/Initialized';

const annotationsOf = (object): Record<string, string> => object?.metadata?.annotations ?? {};

/**
 * The writes by which today's code moves an earlier release's objects to a newer format. None may
 * be repeated. Any other write to an object that was already right fails the tests as needless.
 *
 * Match each as narrowly as possible, and say which format it leaves. The tests still check that
 * the object keeps its UID and content, and that a second start writes no child or parent.
 */
export const migrations: readonly Migration[] = [
  // Format 1 of an applied object, with no mark. The same hash shows that the same contents are sent.
  ({ verb, body }, recorded) =>
    verb === 'apply' &&
    Object.entries(annotationsOf(recorded)).some(
      ([name, hash]) =>
        name.startsWith('kubeloop.dev/applied-') &&
        annotationsOf(body)[name]?.startsWith(`2:${hash}`),
    ),
  // Format 1 of a parent whose children have no owner reference, without its own UID.
  ({ verb, body }, { metadata }) =>
    verb === 'patch' &&
    JSON.stringify({ ...body, metadata: { ...body.metadata, resourceVersion: undefined } }) ===
      JSON.stringify({ metadata: { annotations: { 'kubeloop.dev/uids': metadata.uid } } }),
  // A federated object's status, without the condition Healthy. The rest of it must not change.
  ({ kind, subresource, body }, recorded) =>
    kind.startsWith('Federated') &&
    subresource === 'status' &&
    isDeepStrictEqual(withoutHealth(body).status?.conditions, recorded.status?.conditions),
  // A PropagatedVersion that does not say which copies its generations are those of.
  ({ kind, verb, body }, { metadata: { name, ownerReferences } }) =>
    kind === 'PropagatedVersion' &&
    verb === 'patch' &&
    isDeepStrictEqual(withoutNotes(body), { metadata: { name, ownerReferences } }),
  // A namespace with no condition of namespace-init. Its labels must not change.
  ({ kind, subresource, body }) =>
    kind === 'Namespace' &&
    subresource === 'status' &&
    !body.metadata.labels &&
    body.status?.conditions.some(({ type }) => type === initialized),
  // A NamespaceInitTarget whose namespaces have not been taken over.
  ({ verb, body }, { metadata: { uid } }) =>
    verb === 'patch' &&
    isDeepStrictEqual(body, { metadata: { uid, annotations: { 'kubeloop.dev/seen-as': uid } } }),
  // The same, in its status.
  ({ verb, body }, { metadata: { uid } }) =>
    verb === 'patch' && isDeepStrictEqual(body, { metadata: { uid }, status: { seenAs: uid } }),
];

export function withoutNotes({ metadata: { annotations, ...metadata }, ...rest }) {
  const {
    'kubeloop.dev/placed-on': _on,
    'kubeloop.dev/inherited-copies': _copies,
    ...others
  } = annotations ?? {};
  const isEmpty = Object.keys(others).length === 0;
  return { ...rest, metadata: isEmpty ? metadata : { ...metadata, annotations: others } };
}

/** Kinds that had no status in 0.1.0. Each object of them may get its first conditions, in one write. */
export const kindsThatGainedConditions = [
  'HttpSource',
  'InitTarget',
  'ReplicaSchedulingPreference',
];

/** Records that 0.1.0 did not keep. Each may be created once. */
export const newKinds = ['RolloutRevision'];

export function withoutInitialized(namespace) {
  const { conditions = [], ...status } = namespace.status;
  const others = conditions.filter(({ type }) => type !== initialized);
  return { ...namespace, status: others.length > 0 ? { ...status, conditions: others } : status };
}

export function withoutSeenAs({ status: { seenAs: _seenAs, ...status }, ...rest }) {
  return { ...rest, status };
}

export function withoutHealth(object) {
  const conditions = object.status?.conditions?.filter(({ type }) => type !== 'Healthy');
  return conditions ? { ...object, status: { ...object.status, conditions } } : object;
}
