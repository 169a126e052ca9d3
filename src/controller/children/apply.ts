import { appliedFields, trim } from '../../cache/trim.js';
import { apiErrorOf, isConflict } from '../../client/errors.js';
import type { FieldSet } from '../../objects/field-set.js';
import { jsonEqual } from '../../objects/json.js';
import { isTerminating } from '../../objects/lifecycle.js';
import { formatGroupKind, type Resource } from '../../objects/resource.js';
import { formatLabels, meetsLabels } from '../../objects/selectors.js';
import {
  formatKey,
  type KubernetesObject,
  type ObjectKey,
  type ObjectRef,
} from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import type { ApplyOptions } from '../../definition/context.js';
import { SupersededError } from '../../definition/errors.js';
import type { Cluster } from '../../cluster/cluster.js';
import type { TrackedClient } from '../../tracking/tracked-client.js';
import type { WatchSource } from '../../tracking/declared-kinds.js';
import {
  bodyOf,
  intentOf,
  isInEffect,
  desiredObjectOf,
  type Intent,
  type LastApplied,
  type DesiredObject,
} from './apply-plan.js';
import type { ChildSet } from './child-set.js';
import { appliedAnnotation, controllerOf, isChildOf, type OwnershipKeys } from './ownership.js';
import { inherit } from './take-over.js';

/** The one who applies: a run's key, with what it remembers. */
export interface ApplyContext {
  readonly hasObject: boolean;
  readonly marks: OwnershipKeys;
  /** Throws where the run has no object. */
  family(): ChildSet;
  manager(owner: boolean): string;
  /** This run's applies, by object and manager. */
  readonly applies: Map<string, { readonly intent: Intent; result: Promise<KubernetesObject> }>;
  /** Outlives the run. */
  receipts(): Map<string, LastApplied>;
}

interface ApplyCall {
  readonly id: string;
  readonly access: TrackedClient;
  readonly cluster: Cluster;
  readonly source: WatchSource;
  readonly kind: Resource;
  readonly key: ObjectKey;
  readonly intent: Intent;
  readonly manager: string;
  /** Absent with `{owner: false}`. */
  readonly family: ChildSet | undefined;
  readonly options: ApplyOptions;
  readonly applicant: ApplyContext;
}

const mostAttempts = 6;

export function apply(
  applicant: ApplyContext,
  access: TrackedClient,
  kind: Resource,
  draft: DesiredObject,
  options: ApplyOptions,
): Promise<KubernetesObject> {
  const { name, catalog, trace } = access.options;
  return access.call(async (cluster) => {
    const key = access.keyOf(kind, draft as ObjectRef);
    const family = options.owner === false ? undefined : applicant.family();
    if (applicant.hasObject) applicant.family().spare(name, kind, key);
    const source = catalog.resolve(cluster, { kind, namespace: key.namespace, write: true });
    trace?.witness?.applying(name, kind, key);
    const manager = applicant.manager(family !== undefined);
    const stated = desiredObjectOf(kind, key, draft);
    const whole = family ? family.own(stated, { cluster: name, kind, key }) : stated;
    const annotation = family?.marks.applied ?? appliedAnnotation(applicant.marks, manager);
    const intent = intentOf(kind, whole, annotation, options);
    const id = JSON.stringify([name, formatGroupKind(kind), formatKey(key), manager]);
    const job: ApplyCall = {
      id,
      access,
      cluster,
      source,
      kind,
      key,
      intent,
      manager,
      family,
      options,
      applicant,
    };

    const earlier = applicant.applies.get(id);
    if (earlier && !jsonEqual(earlier.intent.whole, whole)) {
      throw refusal(
        job,
        'this run has applied it already with other contents, which a second apply would erase; state the whole object once',
      );
    }
    const again = (): Promise<KubernetesObject> => converge(job);
    const result = earlier ? earlier.result.then(again, again) : again();
    applicant.applies.set(id, { intent, result });
    return result;
  });
}

async function converge(job: ApplyCall): Promise<KubernetesObject> {
  const { access, cluster, source, key } = job;
  for (let attempt = 1; ; attempt++) {
    const live = await access.getFrom(cluster, source, key);
    try {
      const stored = await applyOver(job, live);
      job.family?.applied(stored);
      return stored;
    } catch (error) {
      if (!showsStaleRead(error) || attempt === mostAttempts) throw error;
      access.subscribe(cluster, source, formatKey(key)).informer.invalidate(key);
    }
  }
}

async function applyOver(job: ApplyCall, live: KubernetesObject | undefined): Promise<KubernetesObject> {
  const { id, access, source, kind, key, intent, manager, family, options, applicant } = job;
  const adopts = checkAllowed(job, live);
  await family?.record({ cluster: access.options.name, kind, key }, source.usage);

  let owned = appliedFields(live, manager);
  if (live && isInEffect(intent, live, owned, undefined)) return live;
  if (live && isInEffect(intent, live, owned, applicant.receipts().get(id))) return live;
  if (live && (options.takeOver?.length || (intent.initial.length > 0 && !owned))) {
    [live, owned] = await claimFields(job, live);
  }
  const body = bodyOf(intent, live, owned, adopts);
  const stored = trim(
    await access.client.apply(kind, body, { fieldManager: manager, force: options.force }),
  );
  owned = appliedFields(stored, manager);
  if (!isInEffect(intent, stored, owned, undefined)) {
    applicant.receipts().set(id, { resourceVersion: stored.metadata.resourceVersion, owned });
  }
  return stored;
}

/** Throws if the object must not be written. Returns whether it is being adopted. */
function checkAllowed(job: ApplyCall, live: KubernetesObject | undefined): boolean {
  const { source, intent, family, options, applicant, access, kind, key } = job;
  const own = applicant.hasObject ? applicant.family() : undefined;
  const isParent = own?.isParent({ cluster: access.options.name, kind, key });
  // An apply would bring it back.
  if (own && isParent && live?.metadata.uid !== own.parent.object.metadata.uid) {
    throw new SupersededError(`${own.parent.label} was deleted during its run`);
  }
  const { labels } = source.usage;
  if (!meetsLabels(labels, { ...live?.metadata.labels, ...intent.whole.metadata.labels })) {
    throw refusal(
      job,
      `it would be outside "${formatLabels(labels)}", which is all that uses watches; give it those labels`,
    );
  }
  if (!live) return false;
  if (isTerminating(live))
    throw refusal(job, 'it is being deleted; it is applied anew once it is gone');
  if (!family || isChildOf(live, family.parent.object, family.marks)) return false;
  if (isParent) {
    throw refusal(
      job,
      'it is the reconciled object, which cannot be its own child; pass {owner: false}',
    );
  }
  const controller = controllerOf(live);
  if (controller) throw refusal(job, `it exists and belongs to ${controller}; use another name`);
  if (options.adopt) return true;
  throw refusal(
    job,
    `it exists and is not a child of ${family.parent.label}; use another name, or pass {adopt: true} to take it`,
  );
}

/** Reads who owns what from the server, since the cache keeps only our own share, and inherits. */
async function claimFields(
  job: ApplyCall,
  cached: KubernetesObject,
): Promise<[KubernetesObject, FieldSet | undefined]> {
  const { access, kind, key, manager, options } = job;
  const live = await access.client.get(kind, key);
  // The apply's preconditions then fail, and it starts over.
  if (live?.metadata.uid !== cached.metadata.uid) return [cached, undefined];
  checkAllowed(job, live);
  const { owned, managedFields } = inherit(live, manager, options.takeOver ?? []);
  if (!managedFields) return [live, owned];
  const { resourceVersion } = live.metadata;
  return [
    await access.client.patch(kind, key, { metadata: { resourceVersion, managedFields } }),
    owned,
  ];
}

function showsStaleRead(error: unknown): boolean {
  const causes = apiErrorOf(error)?.causes ?? [];
  if (causes.some(({ field }) => field === 'metadata.uid')) return true;
  return isConflict(error) && !causes.some(({ reason }) => reason === 'FieldManagerConflict');
}

function refusal({ kind, key, cluster }: ApplyCall, cause: string): Error {
  return new KubeloopError(
    `cannot apply ${kind.kind} ${formatKey(key)} in ${cluster.channel.label}: ${cause}`,
  );
}
