import type { Manifest } from '../../../yaml.js';
import { isRecord } from '../../shared.js';
import { kubeloopAnnotations } from '../api/names.js';
import type { ApplyOrder } from '../api/work.js';
import { templateIdsOf } from './inherited.js';
import { at, copyOf, put, stepsOf } from './json.js';
import { overlaps, type ObjectBuilder } from './object-builder.js';
import { retain } from './retention.js';

/** An agent's builder. The hub has built the copy, and only the retained fields are left to fill in. */
export function orderedBuilder(order: ApplyOrder, manifest: Manifest): ObjectBuilder {
  const { retained: retainedFields, overridden, overwrites } = order;
  const annotations = { ...manifest.metadata.annotations, [kubeloopAnnotations.pulled]: 'true' };
  const marked = { ...manifest, metadata: { ...manifest.metadata, annotations } };
  return {
    hasFinalizers: false,
    overwrites,
    retainedFields,
    extrasOf: () => '',
    templateIds: () => templateIdsOf(manifest),
    build(_member, live) {
      const object = copyOf(marked);
      const pointers = retain(object, live, retainedFields);
      // An override wins over the member's value.
      for (const pointer of overridden)
        if (pointers.some((it) => overlaps(it, pointer))) restore(object, marked, stepsOf(pointer));
      const retained = pointers.filter((it) => !overridden.some((other) => overlaps(it, other)));
      return { object, retained, overridden, withheld: [], withheldAnnotations: [] };
    },
  };
}

/** Gives the draft the stated value at a path, or at as much of the path as both have. */
function restore(draft: unknown, stated: unknown, [step = '', ...rest]: readonly string[]): void {
  if (Array.isArray(draft) && Array.isArray(stated)) {
    const index = Number(step);
    if (rest.length > 0 && draft[index] && stated[index])
      return restore(draft[index], stated[index], rest);
    draft.splice(0, Infinity, ...copyOf(stated as unknown[]));
  }
  if (!isRecord(draft)) return;
  const [ours, wanted] = [at(draft, step), at(stated, step)];
  const goesOn = rest.length > 0 && typeof ours === 'object' && typeof wanted === 'object';
  if (goesOn) restore(ours, wanted, rest);
  else if (wanted === undefined) delete draft[step];
  else put(draft, step, copyOf(wanted));
}
