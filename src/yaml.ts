export type { Manifest } from './objects/manifests.js';
export { parseObjects, parseYaml, stringifyYaml } from './objects/yaml.js';
