import { compareQuantities, defineController, defineOperator, TerminalError } from 'kubeloop';
import { StatefulSet } from 'kubeloop/api/apps/v1';
import { Job } from 'kubeloop/api/batch/v1';
import { PersistentVolumeClaim, Pod, Secret, Service } from 'kubeloop/api/core/v1';
import { PodDisruptionBudget } from 'kubeloop/api/policy/v1';
import { findCondition, type StatusRule } from 'kubeloop/status';
import { Database } from './database.js';
import * as objects from './objects.js';

const databases = defineController({
  name: 'databases',
  for: Database,
  uses: [
    Secret,
    Service,
    StatefulSet,
    PodDisruptionBudget,
    PersistentVolumeClaim,
    Job,
    { kind: Pod, labels: objects.label, readOnly: true, subresources: ['exec', 'eviction'] },
  ],
  conditions: 'standard',

  async reconcile(database, ctx) {
    const { namespace, name } = database.metadata;

    const labels = { [objects.label]: name };
    const claims = await ctx.list(PersistentVolumeClaim, { namespace, labels });

    // The volumes outlive the Database, and know only the password that they were made with.
    const hasData = claims.length > 0;
    if (hasData && !(await ctx.get(Secret, name)))
      throw new TerminalError(`the volumes' password is missing; restore the Secret ${name}`);
    const once = { initial: ['/stringData/password'], onDelete: 'keep' } as const;
    await ctx.apply(Secret, objects.password(database), { ...once, adopt: hasData });
    await ctx.apply(Service, objects.service(database));
    const budget = await ctx.apply(PodDisruptionBudget, objects.budget(database));

    // A StatefulSet resizes no claim, and its template for them cannot be edited.
    const resources = { requests: { storage: database.spec.storage } };
    for (const claim of claims) {
      const present = claim.spec?.resources?.requests?.storage ?? '0';
      const change = compareQuantities(resources.requests.storage, present);
      if (change < 0) throw new TerminalError(`storage cannot shrink from ${present}`);
      if (change > 0 && claim.status?.phase === 'Bound')
        await ctx.patch(PersistentVolumeClaim, claim, { spec: { resources } });
    }
    const recreate = { propagationPolicy: 'Orphan' } as const;
    const set = await ctx.apply(StatefulSet, objects.servers(database), { recreate });

    // By name, so that a Pod which is missing is waited for too.
    const names = Array.from({ length: database.spec.replicas }, (_, i) => `${name}-${i}`);
    const pods = await Promise.all(names.map((it) => ctx.get(Pod, it)));
    // One Pod at a time, and only while all the others serve. One that is down has nothing to lose.
    for (const pod of outdated(set, pods)) {
      if (isServing(pod)) await ctx.ready([set, ...pods, budget], { rules: [allowsEviction] });
      await ctx.evict(pod);
    }
    await ctx.ready([...pods, set]);

    const psql = ['psql', '--set=ON_ERROR_STOP=1'];
    await ctx.exec(`${name}-0`, psql, { stdin: objects.createAppDatabase });

    await ctx.apply(PersistentVolumeClaim, objects.backups(database), { onDelete: 'keep' });
    await ctx.apply(Job, objects.backupJob(database), { recreate: true });
  },
});

/** The Pods to replace: those that are down, then the standbys, and the primary last. */
function outdated({ metadata, status }: StatefulSet, pods: (Pod | undefined)[]): Pod[] {
  if (status?.observedGeneration !== metadata.generation) return [];
  return pods
    .flatMap((pod) => (pod && !pod.metadata.deletionTimestamp ? [pod] : []))
    .filter((pod) => pod.metadata.labels?.['controller-revision-hash'] !== status?.updateRevision)
    .reverse()
    .sort((a, b) => Number(isServing(a)) - Number(isServing(b)));
}

function isServing(pod: Pod): boolean {
  return findCondition(pod, 'Ready')?.status === 'True';
}

const allowsEviction: StatusRule = {
  group: 'policy',
  kind: 'PodDisruptionBudget',
  compute: (budget) =>
    (budget as PodDisruptionBudget).status?.disruptionsAllowed
      ? undefined
      : { status: 'InProgress', message: 'it allows no eviction now' },
};

export default defineOperator({ name: 'database', controllers: [databases] });
