export type { Manifest } from './objects/manifests.js';
export { editYaml, parseObjects, parseYaml, stringifyYaml } from './objects/yaml.js';
/** @internal */
export type { ScalarListener, ScalarStyle } from './objects/yaml-values.js';
