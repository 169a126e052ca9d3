import type { Resource } from '../../objects/resource.js';
import type { LogFields, Logger } from '../../support/log.js';
import { marksOf, type Marks } from '../children/ownership.js';
import type { Controller, Key, WatchEntry } from '../../definition/types.js';
import type { Services } from '../../cluster/runtime-env.js';
import { Catalog } from '../../tracking/declared-kinds.js';
import { subjectOf, usesOf, watchUsageOf, type StaticUsage, type Usage } from '../../definition/kind-entry.js';

/** A controller's definition, made ready to run. */
export interface Blueprint {
  readonly controller: Controller;
  readonly kind: Resource;
  /** The `for` entry as it was given. */
  readonly selection: StaticUsage;
  /** The watch behind it. */
  readonly primary: StaticUsage;
  readonly uses: readonly Usage[];
  readonly watches: readonly { readonly entry: WatchEntry; readonly usage: StaticUsage }[];
  readonly catalog: Catalog;
  readonly marks: Marks;
  /** The UIDs of parents that were seen in an orphaning deletion, whose finalizer is soon gone. */
  readonly orphaning: Set<string>;
  readonly timeout: number;
  readonly log: Logger;
}

export function blueprintOf(controller: Controller, services: Services): Blueprint {
  const selection = subjectOf(controller);
  const uses = usesOf(controller);
  // An object that has our finalizer must stay in sight, also after it loses the labels.
  const mayFinalize =
    !selection.readOnly && (controller.finalizer || uses.some((it) => !it.readOnly));
  const primary = { ...selection, labels: mayFinalize ? [] : selection.labels, counts: () => true };
  const watches = (controller.watches ?? []).map((entry) => ({
    entry,
    usage: watchUsageOf(entry, selection),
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
    catalog: new Catalog(`controller "${controller.name}"`, readable, { pins: true }),
    marks: marksOf(services.operator, controller.name, controller.fieldManager),
    orphaning: new Set(),
    timeout: controller.timeout ?? 5 * 60_000,
    log: services.log.child({ controller: controller.name }),
  };
}

/** What a log line about one key says of it. */
export function logFieldsOf({ kind }: Blueprint, { cluster, namespace, name }: Key): LogFields {
  return { cluster: cluster || undefined, kind: kind.kind, namespace, name };
}
