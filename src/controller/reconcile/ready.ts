/*
 * `ctx.ready`: goes on if objects are Current, and otherwise ends the run as waiting.
 *
 * Guarantees: each object is read again from the cache before it is judged, and from then on every
 * change of it wakes the key, whatever `wakeOn` says. No worker is held while it waits. A waiting run
 * is no failure and prunes nothing, even if its code catches the throw (`CallScope.wait`).
 *
 * What can go wrong: a Failed object or a passed deadline throws a `TerminalError`, so the key runs
 * again at the object's next change. Deadlines are counted in memory, and begin anew after a restart.
 */
import type { Informer } from '../../cache/informer.js';
import type { ReadyOptions } from '../../definition/cluster-context.js';
import { TerminalError } from '../../definition/errors.js';
import { isStatic } from '../../definition/kind-entry.js';
import { field } from '../../objects/json.js';
import type { Resource } from '../../objects/resource.js';
import { formatKey, type KubernetesObject } from '../../objects/types.js';
import { formatDuration } from '../../support/duration.js';
import { KubeloopError } from '../../support/errors.js';
import { ReadSubscription } from '../../tracking/read-subscription.js';
import type { TrackedClient } from '../../tracking/tracked-client.js';
import { subjectOf, type Wait } from '../../tracking/waiting.js';
import { healthOf } from './children-health.js';
import type { Reconciliation } from './reconciliation.js';

interface Judged {
  /** As it is cached now. */
  readonly object: KubernetesObject | undefined;
  /** Absent if it is Current. */
  readonly wait?: Wait;
  readonly hasFailed?: boolean;
}

export async function ready(
  run: Reconciliation,
  tracked: TrackedClient,
  given: unknown,
  options: ReadyOptions = {},
): Promise<unknown> {
  const { deadline } = options;
  if (deadline !== undefined && !(Number.isFinite(deadline) && deadline > 0))
    throw new KubeloopError(`deadline must be a number of milliseconds above 0, not ${deadline}`);
  const objects = (Array.isArray(given) ? given : [given]).map(checkedObject);
  const reads = run.keyState.dependencies
    .list('used')
    .filter((it) => it instanceof ReadSubscription);
  const clusters = new Map(reads.map(({ informer, cluster }) => [informer, cluster]));
  const judged = await Promise.all(
    objects.map(async (object): Promise<Judged> => {
      if (!object) return { object, wait: missingAmong(reads, tracked.options.name) };
      return judge(run, clientFor(run, tracked, clusters, object), object, options);
    }),
  );
  const failed = judged.find(({ hasFailed }) => hasFailed)?.wait;
  if (failed)
    throw new TerminalError(`${subjectOf(failed, run.home.name)} has failed: ${failed.message}`);
  if (deadline !== undefined) for (const it of judged) checkDeadline(run, it, deadline);
  const waits = judged.flatMap(({ wait }) => wait ?? []);
  if (waits.length > 0) throw run.callScope.wait(waits, run.home.name);
  return Array.isArray(given) ? judged.map(({ object }) => object) : judged[0]!.object;
}

/** The descriptor of an object's kind: that of `uses`, or else the server's. */
export async function kindOf(
  tracked: TrackedClient,
  { apiVersion, kind }: Pick<KubernetesObject, 'apiVersion' | 'kind'>,
): Promise<Resource | undefined> {
  const declared = tracked.options.declaredKinds.entries
    .filter(isStatic)
    .find((it) => it.kind.apiVersion === apiVersion && it.kind.kind === kind);
  const [version, group = ''] = apiVersion.split('/').reverse();
  return declared?.kind ?? tracked.reads().kind({ group, version, kind });
}

function checkedObject(given: unknown): KubernetesObject | undefined {
  const names = [
    field(given, 'apiVersion'),
    field(given, 'kind'),
    field(field(given, 'metadata'), 'name'),
  ];
  if (given === undefined || names.every((it) => typeof it === 'string'))
    return given as KubernetesObject | undefined;
  throw new KubeloopError(
    given instanceof Promise
      ? 'ctx.ready was given a promise; await it first'
      : 'ctx.ready takes objects with apiVersion, kind and a name, as ctx.apply and ctx.get return them',
  );
}

/** An object that this run got from another cluster is judged there, and not by its namesake here. */
function clientFor(
  run: Reconciliation,
  tracked: TrackedClient,
  clusters: ReadonlyMap<Informer, string>,
  { metadata }: KubernetesObject,
): TrackedClient {
  const id = formatKey(metadata);
  const holders = [...clusters]
    .filter(([{ store }]) => metadata.uid && store.objects.get(id)?.metadata.uid === metadata.uid)
    .map(([, name]) => name);
  const isHere = holders.length === 0 || holders.includes(tracked.options.name);
  return isHere ? tracked : run.trackedClient(holders[0]!);
}

/** `undefined` has no name, but the read that gave it has. It is named if only one read found nothing. */
function missingAmong(reads: readonly ReadSubscription[], here: string): Wait {
  const misses = reads.filter((it) => typeof it.target === 'string' && it.objects.length === 0);
  const wait = { until: 'ready', cluster: here, message: 'it does not exist' } as const;
  if (misses.length !== 1) return wait;
  const { cluster, informer, target } = misses[0]!;
  const [name = '', namespace] = (target as string).split('/').reverse();
  return { ...wait, cluster, kind: informer.spec.kind, key: { namespace, name } };
}

async function judge(
  run: Reconciliation,
  tracked: TrackedClient,
  given: KubernetesObject,
  { rules }: ReadyOptions,
): Promise<Judged> {
  const { name, declaredKinds } = tracked.options;
  const kind = await kindOf(tracked, given);
  if (!kind)
    throw new KubeloopError(
      `cannot wait for ${given.kind} ${formatKey(given.metadata)}: the kind (${given.apiVersion}) is not installed`,
    );
  const key = tracked.keyOf(kind, given);
  const object = await tracked.call((cluster) => {
    const source = declaredKinds.resolve(cluster, { kind, namespace: key.namespace });
    if (source.entry.transform)
      throw new KubeloopError(
        `cannot judge ${kind.kind} ${formatKey(key)}: its entry in uses has a transform, which may drop what shows its health; remove that`,
      );
    tracked.subscribe(cluster, source, formatKey(key), { ignoresWakeOn: true });
    return tracked.getFrom(cluster, source, key);
  });
  const about = { until: 'ready', cluster: name, kind, key } as const;
  if (!object) return { object, wait: { ...about, message: 'it does not exist' } };
  // A descriptor of someone else's kind need not say whether that has a status.
  const { subresources } =
    kind.builtIn || kind.subresources?.includes('status')
      ? kind
      : ((await tracked.reads().kind(kind)) ?? kind);
  const { status, message, changesAt } = healthOf(object, subresources?.includes('status'), {
    rules,
    waitForFirstStatus: true,
  });
  if (status === 'Current') {
    run.keyState.waitingSince?.delete(idOf(about));
    return { object };
  }
  if (changesAt !== undefined) run.callScope.requeueAfter(changesAt - Date.now());
  return { object, wait: { ...about, message: message || status }, hasFailed: status === 'Failed' };
}

/** Each generation of the object gets the whole time. */
function checkDeadline(run: Reconciliation, { object, wait }: Judged, deadline: number): void {
  if (!wait) return;
  const { keyState, env, home, callScope } = run;
  const now = env.runtime.clock.now();
  const version = [keyState.object.uid, object?.metadata.uid, object?.metadata.generation].join();
  const known = keyState.waitingSince?.get(idOf(wait));
  const at = known?.version === version ? known.at : now;
  (keyState.waitingSince ??= new Map()).set(idOf(wait), { version, at });
  if (now < at + deadline) return callScope.requeueAfter(at + deadline - now);
  throw new TerminalError(
    `${subjectOf(wait, home.name)} is not ready after ${formatDuration(deadline)}: ${wait.message}`,
  );
}

function idOf(wait: Omit<Wait, 'message'>): string {
  return `${wait.cluster} ${wait.kind?.group} ${subjectOf(wait, wait.cluster)}`;
}
