import type { Resource } from '../../objects/resource.js';
import type { LogFields, Logger } from '../../support/log.js';
import { ownershipKeysOf, type OwnershipKeys } from '../children/ownership.js';
import type { Controller, Key, WatchEntry } from '../../definition/types.js';
import type { RuntimeEnv } from '../../cluster/runtime-env.js';
import { DeclaredKinds } from '../../tracking/declared-kinds.js';
import { parseForEntry, parseUses, parseWatchEntry, type StaticKindEntry, type KindEntry } from '../../definition/kind-entry.js';

/** A controller's definition, made ready to run. */
export interface ControllerSpec {
  readonly controller: Controller;
  readonly kind: Resource;
  /** The `for` entry as it was given. */
  readonly selection: StaticKindEntry;
  /** The watch behind it. */
  readonly primary: StaticKindEntry;
  readonly uses: readonly KindEntry[];
  readonly watches: readonly { readonly entry: WatchEntry; readonly usage: StaticKindEntry }[];
  readonly catalog: DeclaredKinds;
  readonly marks: OwnershipKeys;
  /** The UIDs of parents that were seen in an orphaning deletion, whose finalizer is soon gone. */
  readonly orphaning: Set<string>;
  readonly timeout: number;
  readonly log: Logger;
}

export function controllerSpecOf(controller: Controller, services: RuntimeEnv): ControllerSpec {
  const selection = parseForEntry(controller);
  const uses = parseUses(controller);
  // An object that has our finalizer must stay in sight, also after it loses the labels.
  const mayFinalize =
    !selection.readOnly && (controller.finalizer || uses.some((it) => !it.readOnly));
  const primary = { ...selection, labels: mayFinalize ? [] : selection.labels, counts: () => true };
  const watches = (controller.watches ?? []).map((entry) => ({
    entry,
    usage: parseWatchEntry(entry, selection),
  }));
  const readable = [...uses, primary, ...watches.map(({ usage }) => usage)];
  const { kind } = selection;
  return {
    controller,
    kind,
    selection,
    primary,
    uses,
    watches,
    catalog: new DeclaredKinds(`controller "${controller.name}"`, readable, { pins: true }),
    marks: ownershipKeysOf(services.operator, controller.name, controller.fieldManager),
    orphaning: new Set(),
    timeout: controller.timeout ?? 5 * 60_000,
    log: services.log.child({ controller: controller.name }),
  };
}

/** What a log line about one key says of it. */
export function logFieldsOf({ kind }: ControllerSpec, { cluster, namespace, name }: Key): LogFields {
  return { cluster: cluster || undefined, kind: kind.kind, namespace, name };
}
