import fc from 'fast-check';
import { computeStatus } from 'kubeloop/status';
import { describe, expect, test } from 'vitest';
import { casesOf } from '../resource-group/cases.js';
import { conditions, objectOf } from './objects.js';

const widget = (status?, spec?, metadata?) =>
  objectOf('example.com/v1/Widget', status, spec, metadata);
const parent = (name, text) => ({ parentRef: { name }, conditions: conditions(text) });

const cases: Record<string, [status: unknown, spec?: object][]> = {
  Current: [
    ['Available Progressing(NewReplicaSetAvailable) Degraded=False'],
    ['Accepted Programmed'],
    ['Synced Failed=False'],
    ['Ready BackupReady=False'],
    ['Complete Running=False'],
    ['DatabaseReady NoErrors example.com/cache-ready'],
    ['Deployed@2 Installed@1'],
    ['Ready@2 Failed@1'],
    ['Ready@0'],
    ['Available=False Deployed', { replicas: 0 }],
    [
      {
        conditions: [
          { type: 'Deployed', status: 'True' },
          { type: 'RouteReady', status: 'False', severity: 'Info' },
        ],
      },
    ],
    [{ conditions: [{ type: 'Ready', status: true }] }],
    [{ conditions: conditions('Synced=False Synced') }],
    [{ phase: 'Running' }],
    [{ state: 'PROVISIONING_COMPLETE' }],
    [{ phase: 'Running', lastBackupStatus: 'Failed', desiredState: 'Pending' }],
    [{ phase: 'Running', history: [{ phase: 'Failed' }] }],
    [{ phase: 'Completed', readyReplicas: 0 }, { replicas: 2 }],
    [{ ready: true }],
    [
      { readyReplicas: 3, updatedReplicas: 1 },
      { replicas: 3, updateStrategy: { partition: 2 } },
    ],
    [{ phase: 'Ready', observedGeneration: '2' }],
    [{ phase: 'Ready', observedGeneration: '6df7949bc' }],
    [{ phase: 'Ready', observedGeneration: '6577949123' }],
    [
      { parents: [parent('old', 'Accepted=False@1'), parent('new', 'Accepted@2')] },
      { parentRefs: [{ name: 'new' }] },
    ],
  ],
  InProgress: [
    ['Available=False'],
    ['Available=Degraded'],
    ['Ready Synced=False(ReconcileError)'],
    ['Accepted Programmed=False'],
    ['Accepted=False(Pending)'],
    ['Accepted=Unknown'],
    ['Available Progressing(ReplicaSetUpdated)'],
    ['Available Upgrading'],
    ['NotReady'],
    ['DatabaseReady CacheReady=False'],
    ['FailedCreate'],
    ['LastOperation=False(UpdateFailure)'],
    ['Succeeded=Unknown'],
    ['Ready@1'],
    ['Stalled@1'],
    ['Failed@1'],
    ['Accepted@2 Programmed@1'],
    [{ conditions: { Available: { status: 'False' } } }],
    [{ conditions: conditions('Ready'), phase: 'Upgrading' }],
    [{ phase: 'Pending' }],
    [{ state: 'NOT_READY' }],
    [{ state: 'WaitingForReady' }],
    [{ state: 'RetryingAfterError' }],
    [{ health: 'yellow', phase: 'Ready' }],
    [{ updateStatus: 'expanding' }],
    [{ ready: false }],
    [{ synced: false }],
    [{ health: 'HEALTH_WARN' }],
    [{ ready: '1/3' }],
    [{ error: { message: 'no route' } }],
    [{ readyReplicas: 1 }, { replicas: 2 }],
    [{ conditions: conditions('Available'), updatedReplicas: 1 }, { replicas: 2 }],
    [{ phase: 'Ready', observedGeneration: '1' }],
    [
      { parents: [parent('a', 'Accepted@2'), parent('b', 'Accepted@1')] },
      { parentRefs: [{ name: 'a' }, { name: 'b' }] },
    ],
    [{ cluster: { conditions: conditions('Ready=False') } }],
  ],
  Failed: [
    ['Ready Degraded'],
    ['Ready=False Failed'],
    ['Reconciling Stalled'],
    ['Accepted=False(Invalid)'],
    ['Available Progressing=False(ProgressDeadlineExceeded)'],
    ['Available InvalidSpec'],
    ['SpecError'],
    ['vendor.Terminal Ready=False'],
    ['Succeeded=False(Timeout)'],
    [{ phase: 'Failed' }],
    [{ state: 'CONFIG_ERROR' }],
    [{ health: { status: 'Degraded' } }],
    [{ state: 'Created', workerState: 'FAILED' }],
    [{ failureReason: 'NoCapacity' }],
    [{ statuses: { east: { state: 'Rejected' } } }],
    [{ parents: [parent('a', 'Accepted'), parent('b', 'Accepted ResolvedRefs=False')] }],
    [{ ancestors: [parent('a', 'Accepted=False')] }],
    [
      {
        conditions: conditions('Programmed'),
        listeners: [{ name: 'web', conditions: conditions('Conflicted') }],
      },
    ],
  ],
};

describe.each(Object.entries(cases))('%s', (verdict, rows) => {
  test.each(rows)('%j', (...[status, spec]) => {
    const result = computeStatus(widget(status, spec));
    expect(result.status).toBe(verdict);
    expect(result.decidedBy).toMatch(/^(convention|kstatus)$/);
  });
});

test('a status that is one word is a phase', () => {
  expect(computeStatus({ ...widget(), status: 'CreateFailed' }).status).toBe('Failed');
});

test('work that ends is not Current while it runs, and a Job is as in kstatus', () => {
  const of = (kind, options?) =>
    computeStatus(objectOf(`example.com/v1/${kind}`, { phase: 'Running' }), options).status;
  expect([of('Backup'), of('TestRun'), of('TrainJob', { waitForJobs: true })]).toEqual(
    Array(3).fill('InProgress'),
  );
  expect([of('ScheduledBackup'), of('TrainJob')]).toEqual(['Current', 'Current']);
});

test('the result says what decided it', () => {
  const refused = [
    { type: 'Accepted', status: 'False', reason: 'NoListener', message: 'port 80 is shut' },
  ];
  expect(
    computeStatus(widget({ parents: [{ parentRef: { name: 'edge' }, conditions: refused }] })),
  ).toMatchObject({
    decidedBy: 'convention',
    message: 'status.parents[0] (edge): Accepted is False: port 80 is shut',
    conditions: [{ type: 'Stalled', reason: 'NoListener' }],
  });
  expect(computeStatus(widget({ phase: 'Failed', message: 'no disk' })).message).toBe(
    'status.phase is Failed: no disk',
  );
  expect(computeStatus(widget('Ready Synced'))).toMatchObject({
    decidedBy: 'kstatus',
    message: 'Resource is Ready',
  });
  for (const status of [undefined, { size: 1 }, { phase: 'Purple' }, 'Active=False']) {
    expect(computeStatus(widget(status))).toEqual({
      status: 'Current',
      decidedBy: 'nothing',
      message: 'It shows no sign of health',
      conditions: [],
    });
  }
});

test('kstatusOnly reads none of this', () => {
  const objects = [
    widget({ phase: 'Failed' }),
    widget('Ready@1'),
    objectOf('cert-manager.io/v1/Issuer'),
  ];
  for (const object of objects)
    expect(computeStatus(object, { kstatusOnly: true }).status).toBe('Current');
});

test('a kind that kstatus checks keeps its verdict', () => {
  const checked =
    /^(Deployment|StatefulSet|DaemonSet|ReplicaSet|Pod|Job|CronJob|PersistentVolumeClaim|PodDisruptionBudget|CustomResourceDefinition)$/;
  const recorded = casesOf('kstatus').filter(
    ({ object, error }) =>
      !error && checked.test(object.kind) && !object.apiVersion.includes('example'),
  );
  expect(recorded.length).toBeGreaterThan(50);
  for (const { object, status, message } of recorded)
    expect(computeStatus(object)).toMatchObject({ status, message, decidedBy: 'kstatus' });
});

describe('a new object with no status', () => {
  const created = Date.parse('2020-01-01T00:00:00Z');
  const after = (ms) => ({ now: new Date(created + ms) });

  test.each([undefined, {}, { conditions: [] }])('waits ten seconds: %j', (status) => {
    expect(computeStatus(widget(status), after(9999))).toMatchObject({
      status: 'InProgress',
      changesAt: created + 10_000,
    });
    expect(computeStatus(widget(status), after(10_000))).toMatchObject({
      status: 'Current',
      decidedBy: 'nothing',
    });
  });

  test('does not wait if none is to come', () => {
    const results = [
      computeStatus(widget(), { ...after(0), kindHasStatus: false }),
      computeStatus(widget(), { ...after(0), kstatusOnly: true }),
      computeStatus(objectOf('rbac.authorization.k8s.io/v1/Role'), after(0)),
      computeStatus(objectOf('initialization.kcp.io/v1alpha1/InitTemplate'), after(0)),
    ];
    expect(results.map(({ status }) => status)).toEqual(Array(4).fill('Current'));
  });
});

test('any status gives a verdict', () => {
  const keys = fc.constantFrom(
    'conditions',
    'type',
    'status',
    'phase',
    'parents',
    'ready',
    'error',
    'clusters',
    'health',
  );
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom(null, 0, true, '', 'True', 'Ready', 'Failed', 'Propagation', '1/2'),
      fc.array(tie('value'), { maxLength: 2 }),
      fc.dictionary(keys, tie('value'), { maxKeys: 3 }),
    ),
  }));
  fc.assert(
    fc.property(value, (status) => {
      fc.pre(['undefined', 'object'].includes(typeof status?.conditions));
      expect(computeStatus({ ...widget(), status }).status).toMatch(
        /^(Current|InProgress|Failed)$/,
      );
    }),
    { numRuns: 1000 },
  );
});
