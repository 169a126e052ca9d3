// The custom objects that the peers reconcile.
import assert from 'node:assert/strict';
import { defineResource } from 'kubeloop';
import { ConfigMap, Namespace } from 'kubeloop/api/core/v1';
import { inParallel } from '../../lib/measure.js';

const [group, version, kind, plural] = ['bench.example.com', 'v1', 'Widget', 'widgets'];
const scope = 'Namespaced';
const object = (properties) => ({ type: 'object', properties });
const [string, integer] = [{ type: 'string' }, { type: 'integer', format: 'int64' }];
const openAPIV3Schema = object({
  spec: object({ text: string, revision: integer }),
  status: object({ configMap: string, observedGeneration: integer, readyReplicas: integer }),
});

export const Widget = defineResource({ group, version, kind, plural, scope });

/** The CRD of a kind that is shaped like a Widget. */
export const crdOf = (kind, plural) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${plural}.${group}` },
  spec: {
    group,
    scope,
    names: { kind, plural },
    versions: [
      {
        name: version,
        served: true,
        storage: true,
        subresources: { status: {} },
        schema: { openAPIV3Schema },
      },
    ],
  },
});

export const widgetCrd = crdOf(kind, plural);

export const widgetName = (index) => `widget-${index}`;

/** Resolves to the name of a new namespace that holds them. */
export async function seedWidgets(client, count) {
  const created = await client.create(Namespace, { metadata: { generateName: 'widgets-' } });
  const namespace = created.metadata.name;
  await inParallel(count, 32, (index) =>
    client.create(Widget, {
      metadata: { namespace, name: widgetName(index) },
      spec: { text: `The settings of widget ${index}`.padEnd(200, '.'), revision: 0 },
    }),
  );
  return namespace;
}

export async function checkConverged(client, namespace, count) {
  const [widgets, children] = await Promise.all(
    [Widget, ConfigMap].map((kind) => client.list(kind, { namespace })),
  );
  assert.equal(widgets.length, count, `the Widgets in ${namespace}`);
  assert.equal(children.length, count, `the ConfigMaps in ${namespace}`);
  for (const [index, { metadata, spec, status }] of widgets.entries()) {
    const child = children[index];
    assert.deepEqual(status, { configMap: child.metadata.name, observedGeneration: 1 });
    assert.deepEqual(child.data, { text: spec.text });
    assert.equal(child.metadata.ownerReferences.find((it) => it.controller).uid, metadata.uid);
  }
}
