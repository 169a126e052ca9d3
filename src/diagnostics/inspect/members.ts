// What an operator's `memberViews` say of an object.
import type { Informer } from '../../cache/informer.js';
import type { MemberSummary, MemberView } from '../../definition/member-view.js';
import { sameKind } from '../../objects/resource.js';
import type { KubernetesObject } from '../../objects/types.js';
import { messageOf } from '../../support/errors.js';
import { ReadSubscription } from '../../tracking/read-subscription.js';
import { byHealth, verdictOf, wholeIn } from './cached.js';
import { objectOf, type Entry, type InspectedOperator, type Scrub } from './inspected-operator.js';
import { firstOf, mentionObject } from './mentions.js';
import type { MembersReport, Verdict } from './reports.js';

/** A cached object that has a view. */
export interface Viewed extends Described {
  readonly cluster: string;
  readonly informer: Informer;
  readonly object: KubernetesObject;
}

interface Described {
  readonly members: readonly MemberSummary[];
  readonly subjectUid?: string;
  readonly error?: string;
}

const maxMembers = 100;

export function viewedIn(
  operators: readonly InspectedOperator[],
  cluster: string,
  informer: Informer,
  id: string,
): Viewed | undefined {
  const view = operators
    .flatMap(({ runtime }) => runtime.memberViews)
    .find(({ kind }) => sameKind(kind, informer.spec.kind));
  const object = view && wholeIn(informer, id);
  if (!object) return undefined;
  if (!described.has(object)) described.set(object, describe(view, object));
  return { cluster, informer, object, ...described.get(object)! };
}

// The page asks about every object every second, and objects are frozen.
const described = new WeakMap<KubernetesObject, Described>();

function describe(view: MemberView, object: KubernetesObject): Described {
  try {
    return { members: view.members(object), subjectUid: view.subjectUid?.(object) };
  } catch (error) {
    return { members: [], error: `its member view failed: ${messageOf(error)}` };
  }
}

/** The object that the key reads by name, and that reports on the key's own. */
export function reporterOf(entry: Entry): Viewed | undefined {
  const { operator, keyState } = entry;
  const uid = operator.runtime.memberViews.length > 0 && objectOf(entry)?.metadata.uid;
  if (!uid) return undefined;
  for (const read of keyState.dependencies.list('all')) {
    if (!(read instanceof ReadSubscription) || typeof read.target !== 'string') continue;
    const viewed = viewedIn([operator], read.cluster, read.informer, read.target);
    if (viewed?.subjectUid === uid) return viewed;
  }
  return undefined;
}

export function worstOf({ informer, object, members }: Viewed): Partial<Verdict> {
  const inMembers = members.flatMap(({ cluster, health }) =>
    health && health !== 'Current' ? { health, message: `${health} in cluster "${cluster}"` } : [],
  );
  return [verdictOf(informer, informer.keyOf(object)), ...inMembers].sort(byHealth)[0]!;
}

export function membersReportOf(viewed: Viewed, scrub: Scrub, limit: number): MembersReport {
  const { cluster, informer, object, members, error } = viewed;
  return {
    source: mentionObject(cluster, informer.spec.kind, object.metadata),
    error: error && scrub(error),
    ...firstOf(members, Math.max(maxMembers, limit), ({ role, facts = {}, message, ...rest }) => ({
      ...rest,
      role: scrub(role),
      facts: Object.entries(facts).flatMap(([label, text]) =>
        text ? { label, text: scrub(text) } : [],
      ),
      message: message && scrub(message),
    })),
  };
}
