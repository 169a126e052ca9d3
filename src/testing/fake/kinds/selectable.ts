import { fieldText } from '../../../objects/field-selectors.js';
import type { KindRules } from '../model/kind.js';

/** Field selector names that are the paths of their fields. `absent` is what a missing one reads as. */
export function byPath(paths: readonly string[], absent = ''): KindRules['selectable'] {
  return Object.fromEntries(
    paths.map((path) => [path, (object) => fieldText(object, path) || absent]),
  );
}
