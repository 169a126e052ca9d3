// A chart's values.yaml, and the schema that Helm checks values against.
import type { Fields } from '../../objects/json.js';
import { stringifyYaml } from '../../objects/yaml.js';

export interface ValueDefaults {
  readonly image: string;
  readonly replicas: number;
  readonly resources: unknown;
  readonly flags: Fields;
  readonly watchNamespaces: readonly string[];
}

export interface ValueLimits {
  /** The JSON Schema of each flag that the values may set. */
  readonly flagSchemas: Readonly<Record<string, Fields>>;
  /** Why the operator cannot be kept to some namespaces, if it cannot. */
  readonly watchRefusal: string | undefined;
}

type Value = readonly [name: string, value: unknown, description: string, schema: Fields];

const text = { type: 'string' };
const flag = { type: 'boolean' };
const object = { type: 'object' };
const objects = { type: 'array', items: object };
const labels = { type: 'object', additionalProperties: text };
const closed = (properties: Fields): Fields => ({
  type: 'object',
  properties,
  additionalProperties: false,
});

export function valuesFiles(
  defaults: ValueDefaults,
  { flagSchemas, watchRefusal }: ValueLimits,
): { yaml: string; schema: Fields } {
  const namespace = { ...text, pattern: '^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$' };
  const values: Value[] = [
    ['image', defaults.image, 'The image that runs the operator', { ...text, pattern: '^[!-~]*$' }],
    ['imagePullSecrets', [], 'Such as [{name: registry}]', objects],
    [
      'replicas',
      defaults.replicas,
      'More than one get a disruption budget, and are spread over nodes and zones',
      { type: 'integer', minimum: 0 },
    ],
    [
      'flags',
      defaults.flags,
      'Flags of "kubeloop run", such as {log-level: debug}. values.schema.json lists them',
      closed(flagSchemas),
    ],
    [
      'watchNamespaces',
      defaults.watchNamespaces,
      watchRefusal
        ? `Must stay empty: ${watchRefusal}`
        : 'Keeps the operator and its roles to these namespaces, which must exist. Its "rules" stay cluster-wide. Empty is all',
      { type: 'array', items: namespace, uniqueItems: true, ...(watchRefusal && { maxItems: 0 }) },
    ],
    ['env', [], "The container's env", objects],
    [
      'resources',
      defaults.resources,
      'The caches, and so the memory, grow with the cluster',
      object,
    ],
    ['nodeSelector', {}, 'As in a Pod', labels],
    ['tolerations', [], 'As in a Pod', objects],
    ['affinity', {}, 'As in a Pod', object],
    ['priorityClassName', '', 'As in a Pod', text],
    ['topologySpreadConstraints', [], 'In place of the default spreading', objects],
    [
      'crds',
      { install: true },
      'They are upgraded with the release, and stay after it. False leaves them to someone else',
      closed({ install: flag }),
    ],
    [
      'serviceMonitor',
      { enabled: false, labels: {}, interval: '', tlsConfig: {} },
      'For the Prometheus Operator',
      closed({ enabled: flag, labels, interval: text, tlsConfig: object }),
    ],
    [
      'networkPolicy',
      {
        enabled: false,
        metricsFrom: [{ namespaceSelector: { matchLabels: { metrics: 'enabled' } } }],
      },
      'Admits only probes, calls of webhooks, and requests for metrics from these peers',
      closed({ enabled: flag, metricsFrom: { ...objects, minItems: 1 } }),
    ],
  ];
  const properties = Object.fromEntries(
    values.map(([name, , description, schema]) => [name, { description, ...schema }]),
  );
  return {
    yaml: values
      .map(([name, value, help]) => `\n# ${help}.\n${stringifyYaml([{ [name]: value }])}`)
      .join(''),
    schema: {
      $schema: 'http://json-schema.org/draft-07/schema#',
      // Helm gives `global` to every subchart, and a parent's condition is usually `enabled`.
      ...closed({ ...properties, global: object, enabled: flag }),
      required: ['replicas', 'crds', 'serviceMonitor', 'networkPolicy'],
    },
  };
}
