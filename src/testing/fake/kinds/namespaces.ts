import { field } from '../../../objects/json.js';
import { listOf, nonEmpty, recordOf, type Doc } from '../model/document.js';
import type { KindRules } from '../model/kind.js';

export const namespaceFinalizer = 'kubernetes';
export const permanentNamespaces = ['default', 'kube-public', 'kube-system'];

export function specFinalizers(namespace: Doc): string[] {
  return listOf<string>(field(namespace.spec, 'finalizers'));
}

export const namespaceRules: KindRules = {
  names: 'label',
  returnsDeleted: true,
  selectable: ['status.phase'],
  prepare(namespace, old, { subresource }) {
    const { metadata } = namespace;
    metadata.labels = { ...metadata.labels, 'kubernetes.io/metadata.name': metadata.name ?? '' };
    const finalizers = old
      ? specFinalizers(subresource === 'finalize' ? namespace : old)
      : [...new Set([...specFinalizers(namespace), namespaceFinalizer])];
    namespace.spec = { finalizers: nonEmpty(finalizers) };
  },
  beginDeletion(namespace) {
    namespace.status = { ...recordOf(namespace.status), phase: 'Terminating' };
  },
  isHeld: (namespace) => specFinalizers(namespace).length > 0,
};
