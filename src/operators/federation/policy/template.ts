import type { KubernetesObject } from '../../../index.js';
import { kubeloopAnnotations, orphanAnnotation, templatesOnlyLabel } from '../api/names.js';
import { stripAssigned } from '../rules/assigned.js';
import { copyOf, without, type Json } from '../rules/json.js';
import { sharedAnnotations, sharedLabels, type TextMap } from '../rules/local-metadata.js';

/** What steers the hub's own programs. A copy that had it would change with each approval or pause. */
const hubKeys = new Set<string>([
  ...Object.values(kubeloopAnnotations),
  orphanAnnotation,
  templatesOnlyLabel,
  // An Argo CD that found this in a member would take the copy for its own, and prune it.
  'argocd.argoproj.io/tracking-id',
]);
/** Karmada's claims, and the marks of a parent that exists only in the hub. */
const hubKeyPattern =
  /^([^/]+\.)?karmada\.io\/|^kubeloop\.dev\/(owner-uid$|controller$|inventory$|carried-)/;

function forMembers(map: TextMap): TextMap | undefined {
  const kept = Object.entries(map).filter(([key]) => !hubKeys.has(key) && !hubKeyPattern.test(key));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

/**
 * What members get of an object in the hub. It is the same before and after the hub's controllers
 * touch the object, which must come with its `managedFields`.
 */
export function templateOf(object: KubernetesObject): Json {
  const { name, namespace, labels, annotations } = object.metadata;
  const template = copyOf({
    ...without({ ...object }, ['status']),
    metadata: {
      name,
      namespace,
      labels: forMembers(sharedLabels(labels)),
      annotations: forMembers(sharedAnnotations(annotations)),
    },
  });
  stripAssigned(template, object);
  const metadata: Json = template.metadata;
  // A Job's labels may all have been the hub's.
  if (Object.keys(metadata.labels ?? {}).length === 0) delete metadata.labels;
  return template;
}

/** Whether a template leaves its copies' replicas to the members' autoscalers. */
export function retainsReplicas({ metadata }: KubernetesObject): boolean {
  return metadata.labels?.['resourcetemplate.karmada.io/retain-replicas'] === 'true';
}
