// Fills the server with the Pods of the cache syncs.
import { Namespace, Pod, ServiceAccount } from 'kubeloop/api/core/v1';
import { inParallel } from '../../lib/measure.js';
import { digestOfLines, lineOf } from '../../peers/digest.js';
import { podOf, statusOf } from './pod-shapes.js';

/** The sets of Pods at a scale. Each has a namespace of its own. */
export function podSets(scale) {
  const set = (count, replicas) => ({ count, templates: Math.ceil(count / replicas) });
  const tenth = Math.max(2, Math.round(2000 * scale));
  return { alike: set(10 * tenth, 20), tenth: set(tenth, 20), distinct: set(10 * tenth, 1) };
}

/** Resolves to `{namespace, digest, bytes}`. A set that the server already has is used again. */
export async function seedPods(client, { count, templates }) {
  const labels = { pods: `${count}-from-${templates}` };
  const [seeded] = await client.list(Namespace, { labels });
  if (seeded) return JSON.parse(seeded.metadata.annotations.seeded);

  console.error(`seeding ${count} Pods from ${templates} templates`);
  const created = await client.create(Namespace, { metadata: { generateName: 'pods-' } });
  const namespace = created.metadata.name;
  await client.create(ServiceAccount, { metadata: { namespace, name: 'default' } });
  const lines = [];
  let name;
  await inParallel(count, 32, async (index) => {
    const { metadata, spec } = podOf(index, index % templates);
    const pod = { metadata: { ...metadata, namespace }, spec };
    const stored = await client.create(Pod, pod, writer('kube-controller-manager'));
    const running = { ...stored, status: statusOf(index, stored) };
    await client.update(Pod, running, { ...writer('kubelet'), subresource: 'status' });
    lines.push(lineOf(running));
    name = metadata.name;
  });
  const sample = await client.request(`/api/v1/namespaces/${namespace}/pods/${name}`);
  const result = { namespace, digest: digestOfLines(lines), bytes: JSON.stringify(sample).length };
  const annotations = { seeded: JSON.stringify(result) };
  await client.patch(Namespace, namespace, { metadata: { labels, annotations } });
  return result;
}

const writer = (fieldManager) => ({ fieldManager, fieldValidation: 'Ignore' });
