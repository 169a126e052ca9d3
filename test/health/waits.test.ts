import { computeStatus } from 'kubeloop/status';
import { expect, test } from 'vitest';
import { conditions, objectOf } from './objects.js';

// Objects that look done and are not, and ones that look failed and heal with no edit.

const widget = 'example.com/v1/Widget';
const route = 'gateway.networking.k8s.io/v1/HTTPRoute';
const parents = (text) => ({
  parents: [{ parentRef: { name: 'a' }, conditions: conditions(text) }],
});
const refs = (...names) => ({ parentRefs: names.map((name) => ({ name })) });

test.each([
  ['initialization.kcp.io/v1alpha1/InitTarget', undefined],
  [route, parents('Accepted ResolvedRefs'), refs('a', 'misspelt')],
  [route, parents('Accepted ResolvedRefs=False(BackendNotFound)'), refs('a')],
  ['v1/ReplicationController', { replicas: 3 }, { replicas: 3 }],
  ['kafka.strimzi.io/v1beta2/KafkaUser', 'NotReady(InvalidResourceException)'],
  ['argoproj.io/v1alpha1/EventBus', 'Configured=False Deployed'],
  [widget, { phase: 'Failed', conditions: conditions('Ready=False@1') }],
  [widget, { updatedReplicas: 1, conditions: conditions('Ready') }, { replicas: 3 }],
  [widget, { unavailableReplicas: 3 }],
  [widget, 'Admitted=False(UnsatisfiedChecks)'],
  [widget, 'Active=False(FlavorNotFound)'],
  ...['NotStarted', 'Unbound', 'Inactive', 'ImagePullBackOff'].map((phase) => [widget, { phase }]),
])('%s is InProgress with %j', (type, status, spec?) => {
  expect(computeStatus(objectOf(type, status, spec)).status).toBe('InProgress');
});

test.each([
  [widget, 'Available Failing'],
  [widget, { phase: 'Unsuccessful' }],
  ['operators.coreos.com/v1alpha1/Subscription', 'BundleUnpackFailed'],
])('%s is Failed with %j', (type, status) => {
  expect(computeStatus(objectOf(type, status)).status).toBe('Failed');
});

test('an empty phase is no first status', () => {
  const object = objectOf(
    widget,
    { phase: '' },
    {},
    { creationTimestamp: new Date().toISOString() },
  );
  expect(computeStatus(object).status).toBe('InProgress');
});

test.each([
  ['2020-01-01T00:00:00Z', 'Current'],
  ['2020-01-03T00:00:00Z', 'InProgress'],
])(
  'beside Ready since 2 January, a step that began at %s gives %s',
  (lastTransitionTime, verdict) => {
    const ready = { type: 'Ready', status: 'True', lastTransitionTime: '2020-01-02T00:00:00Z' };
    const step = { type: 'Initializing', status: 'True', lastTransitionTime };
    expect(computeStatus(objectOf(widget, { conditions: [step, ready] })).status).toBe(verdict);
  },
);

test('a Ready that is newer hides no upgrade', () => {
  const ready = { type: 'Ready', status: 'True', lastTransitionTime: '2020-01-02T00:00:00Z' };
  const upgrade = { type: 'Upgrading', status: 'True', lastTransitionTime: '2020-01-01T00:00:00Z' };
  expect(computeStatus(objectOf(widget, { conditions: [upgrade, ready] })).status).toBe(
    'InProgress',
  );
});
