import { defineResource } from 'kubeloop';

export const Widget = defineResource({
  group: 'toys.example.com',
  version: 'v1',
  kind: 'Widget',
  plural: 'widgets',
  scope: 'Namespaced',
});

export const ready = { conditions: [{ type: 'Ready', status: 'True' }] };
export const waiting = { conditions: [{ type: 'Ready', status: 'False', message: 'not yet' }] };
export const broken = {
  conditions: [{ type: 'Stalled', status: 'True', reason: 'Jammed', message: 'it is stuck' }],
};

export const member = ({ group, kind }, namespace, name) => ({ group, kind, namespace, name });

export function setStatus(client, kind, namespace, name, status) {
  return client.patch(kind, { namespace, name }, { status }, { subresource: 'status' });
}

export async function createWidget(client, namespace, name, status?, kind = Widget) {
  await client.create(kind, { metadata: { namespace, name } });
  if (status) await setStatus(client, kind, namespace, name, status);
}
