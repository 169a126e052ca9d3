import { at } from './json.js';

/** The Pod spec of a built-in workload, or of a custom one that keeps it in the same place. */
export function podSpecOf(object: unknown): unknown {
  const specs = [
    at(object, 'spec', 'template', 'spec'),
    at(object, 'spec', 'jobTemplate', 'spec', 'template', 'spec'),
    at(object, 'spec'),
  ];
  return specs.find((spec) => Array.isArray(at(spec, 'containers')));
}
