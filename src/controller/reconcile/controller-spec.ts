import type { ReportFailure } from '../../cache/callback-log.js';
import type { Indexer } from '../../cache/query.js';
import type { Change } from '../../cache/subscriptions.js';
import type { RuntimeEnv } from '../../cluster/runtime-env.js';
import type { ForEntry, Key, WatchEntry } from '../../definition/entries.js';
import {
  keepsRecords,
  narrowed,
  parseForEntry,
  parseUses,
  parseWatchEntry,
  type KindEntry,
  type StaticKindEntry,
} from '../../definition/kind-entry.js';
import type { Controller } from '../../definition/types.js';
import { field, jsonEqual } from '../../objects/json.js';
import { isTerminating } from '../../objects/lifecycle.js';
import type { Resource } from '../../objects/resource.js';
import { meetsLabels } from '../../objects/selectors.js';
import type { KubernetesObject } from '../../objects/types.js';
import type { LogFields, Logger } from '../../support/log.js';
import { DeclaredKinds } from '../../tracking/declared-kinds.js';
import { parentIndexer } from '../children/child-mark.js';
import { isInventory } from '../children/inventory.js';
import {
  ownershipKeysOf,
  parentUidsAnnotation,
  type OwnershipKeys,
} from '../children/ownership.js';

export interface ParsedWatch {
  readonly entry: StaticKindEntry;
  readonly given: WatchEntry;
}

/** A controller's definition with its defaults filled in, its selectors parsed and its stored names derived. */
export interface ControllerSpec {
  readonly controller: Controller;
  readonly kind: Resource;
  /** The `for` given as it was given. */
  readonly selection: StaticKindEntry;
  /** The watch of the reconciled kind. It can be wider than `selection`. */
  readonly primary: StaticKindEntry;
  readonly uses: readonly KindEntry[];
  readonly watches: readonly ParsedWatch[];
  readonly declaredKinds: DeclaredKinds;
  readonly ownership: OwnershipKeys;
  readonly byParent: Indexer;
  /** Whether its objects can have a record of children. */
  readonly keepsRecords: boolean;
  readonly timeout: number;
  readonly log: Logger;
}

export function controllerSpecOf(controller: Controller, env: RuntimeEnv): ControllerSpec {
  const selection = narrowed(parseForEntry(controller), env.watchNamespaces);
  const uses = parseUses(controller)
    .map((it) => narrowed(it, env.watchNamespaces))
    .map((it) => (controller.conditions ? wakingOnStatus(it) : it));
  // An object with our finalizer must stay in the cache after it loses the labels, or it could never be deleted.
  const mayFinalize =
    !selection.readOnly && (controller.finalizer || uses.some((it) => !it.readOnly));
  const primary = {
    ...selection,
    labels: mayFinalize ? [] : selection.labels,
    shouldWake: () => true,
  };
  const watches = (controller.watches ?? []).map((given) => ({
    given,
    entry: narrowed(parseWatchEntry(given, selection), env.watchNamespaces),
  }));
  const readable = [...uses, primary, ...watches.map(({ entry }) => entry)];
  const { kind } = selection;
  const ownership = ownershipKeysOf(
    { name: env.operator, formerNames: env.formerNames },
    controller,
  );
  return {
    controller,
    kind,
    selection,
    primary,
    uses,
    watches,
    declaredKinds: new DeclaredKinds(`controller "${controller.name}"`, readable, { pins: true }),
    ownership,
    byParent: parentIndexer(ownership),
    keepsRecords: keepsRecords(controller),
    timeout: controller.timeout ?? 5 * 60_000,
    log: env.log.child({ controller: controller.name }),
  };
}

/** Standard conditions follow the children's health, so `wakeOn` must not hide a child's status. */
function wakingOnStatus(entry: KindEntry): KindEntry {
  if (entry.readOnly) return entry;
  const shouldWake: KindEntry['shouldWake'] = (change, report) =>
    entry.shouldWake(change, report) ||
    entry.cache === 'metadata' ||
    !jsonEqual(field(change.before, 'status'), field(change.after, 'status'));
  return { ...entry, shouldWake };
}

/**
 * Whether the controller runs for this object. An object whose deletion waits for one of its
 * finalizers is selected whatever its labels. If `where` throws, the result is that failure.
 */
export function isSelected(
  spec: ControllerSpec,
  object: KubernetesObject,
  report: ReportFailure,
): boolean | Error {
  if (isInventory(object)) return false;
  const { selection, controller } = spec;
  const { where } = controller.for as ForEntry<KubernetesObject>;

  const isCandidate =
    meetsLabels(selection.labels, object.metadata.labels) ||
    (isTerminating(object) &&
      (object.metadata.finalizers ?? []).some((it) => isOwnFinalizer(spec, it)));
  if (!isCandidate || !where) return isCandidate;
  try {
    return Boolean(where(object));
  } catch (cause) {
    return report({
      name: `where of controller "${controller.name}"`,
      callback: where,
      objects: [object],
      cause,
    });
  }
}

export function isOwnFinalizer({ controller, ownership }: ControllerSpec, name: string): boolean {
  return (
    name === controller.finalizer?.name || ownership.all.some(({ children }) => children === name)
  );
}

/** Whether an edit, such as a PUT, removed a finalizer or a record that a run must put back. */
export function hasLostMarks(spec: ControllerSpec, { before, after }: Change): boolean {
  const { finalizers = [], annotations = {} } = before?.metadata ?? {};
  const now = after?.metadata.annotations ?? {};
  const { children } = spec.ownership;
  if (annotations[children] !== now[children]) return true;
  if (parentUidsAnnotation in annotations && !(parentUidsAnnotation in now)) return true;
  return finalizers.some(
    (it) => isOwnFinalizer(spec, it) && !after?.metadata.finalizers?.includes(it),
  );
}

/** What a log line about one key says of it. */
export function logFieldsOf(
  { kind }: ControllerSpec,
  { cluster, namespace, name }: Key,
): LogFields {
  return { cluster: cluster || undefined, kind: kind.kind, namespace, name };
}
