import type { BaseContext } from '../../../index.js';
import type { FederatedObject } from '../api/federated.js';
import { additions } from '../api/names.js';
import type { Recipe } from '../rules/recipe.js';
import { codes } from '../rules/status.js';
import type { FederatedType } from '../rules/type-config.js';
import { actions, type Action } from './copy.js';
import { keyOf, type Sync } from './sync.js';
import type { Outcome } from './visit.js';

type Recorder = (type: 'Normal' | 'Warning', reason: string, message: string) => void;

const doings: Readonly<Record<Action, string>> = {
  create: 'Created',
  update: 'Updated',
  delete: 'Deleted',
  unlabel: 'Removed the managed label from',
};

const ownReasons = [codes.notReady, codes.waiting, codes.halted, 'CachedRetrievalFailed'];

export function recorderOf({ federated }: FederatedType, ctx: BaseContext): Recorder {
  const component = `${federated.kind.toLowerCase()}-controller`;
  return (type, reason, message) => ctx.event({ type, reason, message, component });
}

function inClusters(outcomes: readonly Pick<Outcome, 'site'>[]): string {
  const names = outcomes.map(({ site }) => `"${site.name}"`);
  return `in cluster${names.length > 1 ? 's' : ''} ${names.join(', ')}`;
}

/** One Event for each kind of write, however many members got it, and one for each new fault. */
export function reportOutcomes(
  { type: { target }, causes }: Sync,
  object: FederatedObject,
  outcomes: readonly Outcome[],
  record: Recorder,
): void {
  const subject = `${target.kind} ${object.metadata.name}`;
  const say = (type: 'Normal' | 'Warning', reason: string, verb: string, some: Outcome[]): void => {
    if (some.length > 0) record(type, reason, `${verb} ${subject} ${inClusters(some)}`);
  };
  for (const action of Object.keys(actions) as Action[]) {
    const written = outcomes.filter(({ done }) => done.includes(action));
    say('Normal', actions[action].reason, doings[action], written);
  }
  const adopted = outcomes.filter(({ isAdopted }) => isAdopted);
  say('Warning', 'CreateInClusterFailed', 'Adopted the existing', adopted);

  const key = keyOf(object.metadata);
  const failures = outcomes.filter(({ code }) => code?.endsWith('Failed'));
  const newCauses = failures.filter(({ message }) => !causes.get(key)?.includes(message));
  if (failures.length === 0) causes.delete(key);
  else
    causes.set(
      key,
      failures.map(({ message }) => message),
    );
  const news = outcomes.filter(
    (it) => it.code !== it.site.entry?.status || isChanged(object) || newCauses.includes(it),
  );
  const removing = news.filter(({ code }) => code === codes.removing);
  say('Normal', 'WaitForRemovalInCluster', 'Waiting for the removal of', removing);
  const said = new Set<string>();
  for (const { code, message, site } of news) {
    if (!code || !message || said.has(message)) continue;
    said.add(message);
    const isRollout = code === codes.waiting || code === codes.halted;
    const text =
      isRollout || message.includes(`"${site.name}"`)
        ? message
        : `Cluster "${site.name}": ${message}`;
    record(code === codes.waiting ? 'Normal' : 'Warning', eventReasonOf(code, site), text);
  }
}

export function reportDropped(
  object: FederatedObject,
  { dropped }: Recipe,
  record: Recorder,
): void {
  if (!isChanged(object)) return;
  if (dropped.includes('annotations')) {
    const message = `The template's annotations are not propagated; to change that, annotate this object with ${additions.propagateAnnotations}=true`;
    record('Warning', 'AnnotationsNotSupported', message);
  }
  if (dropped.includes('finalizers'))
    record('Warning', 'FinalizersNotSupported', "The template's finalizers are not propagated");
}

function isChanged({ metadata, status }: FederatedObject): boolean {
  return status?.observedGeneration !== metadata.generation;
}

/** KubeFed reports a fault in building or adopting as a failure of the write that it prevented. */
function eventReasonOf(code: string, { version }: Outcome['site']): string {
  if (code.endsWith('TimedOut')) return 'OperationTimeoutError';
  if (ownReasons.includes(code)) return code;
  const prevented = version === undefined ? actions.create : actions.update;
  const action = Object.values(actions).find((it) => code === `${it.code}Failed`) ?? prevented;
  return `${action.reason}Failed`;
}
