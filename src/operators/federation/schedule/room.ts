import { isQuantity, parseQuantity } from '../../../index.js';
import { isRecord } from '../../shared.js';
import { at, itemsAt } from '../rules/json.js';

/** Amounts by resource, such as `cpu` in cores, `memory` in bytes, and `pods`. */
export type Room = Readonly<Record<string, number>>;

/** Adds `times` the amounts to a running total. */
export function addTo(total: Map<string, number>, amounts: Room, times = 1): void {
  for (const [name, amount] of Object.entries(amounts))
    total.set(name, (total.get(name) ?? 0) + amount * times);
}

export function amountsOf(quantities: unknown): Room {
  const entries = Object.entries(isRecord(quantities) ? quantities : {});
  return Object.fromEntries(
    entries.flatMap(([name, it]) => (isQuantity(it) ? [[name, parseQuantity(it)]] : [])),
  );
}

/** What one Pod takes, as Kubernetes counts it. A limit with no request stands for the request. */
export function requestOf(podSpec: unknown): Room {
  const of = (owner: unknown): Room => ({
    ...amountsOf(at(owner, 'resources', 'limits')),
    ...amountsOf(at(owner, 'resources', 'requests')),
  });
  const total = new Map<string, number>();
  const peaks: Map<string, number>[] = [];
  // An init container runs beside the sidecars that were started before it.
  for (const container of itemsAt(podSpec, 'initContainers')) {
    const isSidecar = at(container, 'restartPolicy') === 'Always';
    const running = isSidecar ? total : new Map(total);
    addTo(running, of(container));
    if (!isSidecar) peaks.push(running);
  }
  for (const container of itemsAt(podSpec, 'containers')) addTo(total, of(container));
  for (const [name, amount] of peaks.flatMap((peak) => [...peak]))
    total.set(name, Math.max(total.get(name) ?? 0, amount));
  for (const [name, amount] of Object.entries(amountsOf(at(podSpec, 'resources', 'requests'))))
    total.set(name, amount);
  addTo(total, { ...amountsOf(at(podSpec, 'overhead')), pods: 1 });
  return Object.fromEntries(total);
}

/** How many Pods with this request fit. */
export function countFitting(free: ReadonlyMap<string, number>, request: Room): number {
  const counts = Object.entries(request)
    .filter(([, amount]) => amount > 0)
    // Sums of fractions of a core are not exact.
    .map(([name, amount]) => Math.floor((free.get(name) ?? 0) / amount + 1e-6));
  return Math.max(0, Math.min(2 ** 31 - 1, ...counts));
}
