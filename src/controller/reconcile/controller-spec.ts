import type { ReportFailure } from '../../cache/callback-log.js';
import type { RuntimeEnv } from '../../cluster/runtime-env.js';
import type { ForEntry, Key, WatchEntry } from '../../definition/entries.js';
import {
  parseForEntry,
  parseUses,
  parseWatchEntry,
  type KindEntry,
  type StaticKindEntry,
} from '../../definition/kind-entry.js';
import type { Controller } from '../../definition/types.js';
import { isTerminating } from '../../objects/lifecycle.js';
import type { Resource } from '../../objects/resource.js';
import { meetsLabels } from '../../objects/selectors.js';
import type { KubernetesObject } from '../../objects/types.js';
import type { LogFields, Logger } from '../../support/log.js';
import { DeclaredKinds } from '../../tracking/declared-kinds.js';
import { ownershipKeysOf, type OwnershipKeys } from '../children/ownership.js';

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

  readonly timeout: number;
  readonly log: Logger;
}

export function controllerSpecOf(controller: Controller, env: RuntimeEnv): ControllerSpec {
  const selection = parseForEntry(controller);
  const uses = parseUses(controller);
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
    entry: parseWatchEntry(given, selection),
  }));
  const readable = [...uses, primary, ...watches.map(({ entry }) => entry)];
  const { kind } = selection;
  return {
    controller,
    kind,
    selection,
    primary,
    uses,
    watches,
    declaredKinds: new DeclaredKinds(`controller "${controller.name}"`, readable, { pins: true }),
    ownership: ownershipKeysOf(env.operator, controller.name, controller.fieldManager),

    timeout: controller.timeout ?? 5 * 60_000,
    log: env.log.child({ controller: controller.name }),
  };
}

/**
 * Whether the controller runs for this object. An object whose deletion waits for one of its
 * finalizers is selected whatever its labels. If `where` throws, the result is that failure.
 */
export function isSelected(
  { selection, controller, ownership }: ControllerSpec,
  object: KubernetesObject,
  report: ReportFailure,
): boolean | Error {
  const { where } = controller.for as ForEntry<KubernetesObject>;
  const isOwnFinalizer = (name: string): boolean =>
    name === controller.finalizer?.name || name === ownership.children;
  const isCandidate =
    meetsLabels(selection.labels, object.metadata.labels) ||
    (isTerminating(object) && (object.metadata.finalizers ?? []).some(isOwnFinalizer));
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

/** What a log line about one key says of it. */
export function logFieldsOf(
  { kind }: ControllerSpec,
  { cluster, namespace, name }: Key,
): LogFields {
  return { cluster: cluster || undefined, kind: kind.kind, namespace, name };
}
