import { valueAt } from '../json.js';
import type { StatusRule } from './options.js';

/** kstatus calls a StatefulSet with the strategy OnDelete Current even if none of its Pods runs. */
export const onDeleteSet: StatusRule = {
  group: 'apps',
  kind: 'StatefulSet',
  compute(set) {
    if (valueAt(set, ['spec', 'updateStrategy', 'type']) !== 'OnDelete') return undefined;
    const wanted = Number(valueAt(set, ['spec', 'replicas']) ?? 1);
    const ready = Number(valueAt(set, ['status', 'readyReplicas']) ?? 0);
    if (ready >= wanted) return undefined;
    return { status: 'InProgress', reason: 'LessReady', message: `Ready: ${ready}/${wanted}` };
  },
};
