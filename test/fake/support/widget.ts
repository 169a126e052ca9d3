const text = { type: 'string' };
const open = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };

export function crdOf(kind, versions, spec = {}) {
  const plural = `${kind.toLowerCase()}s`;
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.example.com` },
    spec: { group: 'example.com', scope: 'Namespaced', names: { kind, plural }, versions, ...spec },
  };
}

export function versionOf(name, properties, rest = {}) {
  const schema = { openAPIV3Schema: { type: 'object', properties } };
  return { name, served: true, storage: name === 'v1', schema, ...rest };
}

function mapList(keys, properties, required) {
  const items = { type: 'object', required, properties };
  return {
    type: 'array',
    'x-kubernetes-list-type': 'map',
    'x-kubernetes-list-map-keys': keys,
    items,
  };
}

const spec = {
  type: 'object',
  properties: {
    replicas: { type: 'integer', minimum: 0, maximum: 10, default: 1 },
    color: { type: 'string', enum: ['red', 'green'] },
    code: { type: 'string', pattern: '^[a-z]+$', minLength: 2, maxLength: 4 },
    note: { type: 'string', nullable: true },
    since: { type: 'string', format: 'date-time' },
    serial: { type: 'integer', format: 'int64' },
    port: { 'x-kubernetes-int-or-string': true },
    tags: { type: 'array', items: text, 'x-kubernetes-list-type': 'set' },
    steps: { type: 'array', items: text, maxItems: 2 },
    ports: mapList(
      ['port', 'protocol'],
      { port: { type: 'integer' }, protocol: { ...text, default: 'TCP' }, name: text },
      ['port'],
    ),
    limits: { type: 'object', additionalProperties: { type: 'integer' } },
    target: {
      type: 'object',
      'x-kubernetes-map-type': 'atomic',
      required: ['name'],
      properties: { name: text, zone: text },
    },
    nested: { type: 'object', properties: { a: text, b: text } },
    extra: open,
  },
};

const status = {
  type: 'object',
  properties: {
    replicas: { type: 'integer' },
    phase: { type: 'string', enum: ['Up', 'Down'] },
    conditions: mapList(['type'], { type: text, status: text }, ['type']),
  },
};

/** A custom kind with one field for each feature of a schema. */
export const widgetCrd = crdOf('Widget', [
  versionOf(
    'v1',
    { spec, status },
    {
      subresources: {
        status: {},
        scale: { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' },
      },
      selectableFields: [{ jsonPath: '.spec.color' }],
      additionalPrinterColumns: [
        { name: 'Color', type: 'string', jsonPath: '.spec.color' },
        {
          name: 'Ready',
          type: 'string',
          jsonPath: '.status.conditions[?(@.type=="Ready")].status',
        },
      ],
    },
  ),
]);
