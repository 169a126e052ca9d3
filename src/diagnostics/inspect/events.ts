import type { Series } from '../../cluster/event-correlator.js';
import { parseApiVersion } from '../../objects/resource.js';
import { objectIdText } from './history.js';
import type { EventReport, ObjectId } from './reports.js';

const maxObjects = 5000;
const maxPerObject = 10;

/**
 * The Warning Events that one operator has recorded. They are not read from the server, since an
 * operator has no right to list Events, and others' Events may quote Secrets that it cannot redact.
 */
export class WarningEvents {
  /** The objects in the order of their last Event, and each object's newest Event first. */
  readonly #byObject = new Map<string, readonly Series[]>();

  add(cluster: string, series: Series): void {
    if (series.type !== 'Warning') return;
    const { apiVersion, kind, namespace, name } = series.involvedObject;
    const id = objectIdText({
      cluster,
      group: parseApiVersion(apiVersion).group,
      kind,
      namespace,
      name,
    });
    const others = this.#byObject.get(id)?.filter((it) => it !== series) ?? [];
    this.#byObject.delete(id);
    this.#byObject.set(id, [series, ...others].slice(0, maxPerObject));
    if (this.#byObject.size > maxObjects)
      this.#byObject.delete(this.#byObject.keys().next().value!);
  }

  /** With a UID, those of an earlier object of the same name are left out. */
  of(object: ObjectId, uid: string | undefined): EventReport[] {
    return (this.#byObject.get(objectIdText(object)) ?? [])
      .filter((it) => it.involvedObject.uid === (uid ?? it.involvedObject.uid))
      .map(({ reason, message, count, last }) => ({
        reason,
        message,
        count,
        lastAt: new Date(last).toISOString(),
      }));
  }
}
