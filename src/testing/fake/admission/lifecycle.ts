import type { Call } from '../kinds/call.js';
import { permanentNamespaces } from '../kinds/namespaces.js';
import { forbidden, notFound } from '../model/status.js';

/** Refuses a new object where it would outlive its namespace or its CRD. */
export function admitCreation({ cluster, kind, namespace }: Call, name: string): void {
  if (kind.custom?.terminating) {
    throw forbidden(kind, '', 'create not allowed while custom resource definition is terminating');
  }
  if (!kind.namespaced) return;
  const home = cluster.store.collection('namespaces').get('', namespace);
  if (!home) throw notFound({ group: '', plural: 'namespaces' }, namespace);
  if (!home.metadata.deletionTimestamp) return;
  const cause = {
    reason: 'NamespaceTerminating',
    message: `namespace ${namespace} is being terminated`,
    field: 'metadata.namespace',
  };
  const why = `unable to create new content in namespace ${namespace} because it is being terminated`;
  throw forbidden(kind, name, why, [cause]);
}

export function admitDeletion({ kind, name }: Call): void {
  if (kind.collection === 'namespaces' && permanentNamespaces.includes(name)) {
    throw forbidden(kind, name, 'this namespace may not be deleted');
  }
}
