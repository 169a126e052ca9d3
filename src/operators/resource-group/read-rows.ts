import type { ComputeOptions } from '../../status.js';
import { idOf } from './members.js';
import { observe, type Reader } from './observe.js';
import type { MemberRef } from './resource.js';
import { rowOf, survey, surveyTree, type Row } from './tree.js';

/**
 * One row for each distinct object, and below a ResourceGroup's row its members at any depth.
 * `namespace` is for namespaced objects that are given with none.
 */
export async function readRows(
  reader: Reader,
  refs: readonly MemberRef[],
  namespace: string,
  options: ComputeOptions,
): Promise<Row[]> {
  const distinct = [...new Map(refs.map((ref) => [idOf(ref), ref])).values()];
  const trees = (await observe(reader, distinct, namespace, options)).map(async (found) => {
    if (!found.group || found.status === 'Terminating') return [rowOf(found, 0)];
    return (await surveyTree(reader, await survey(reader, found.group, options), options)).rows;
  });
  return (await Promise.all(trees)).flat();
}
