import {
  defineController,
  defineOperator,
  defineResource,
  type Controller,
  type ObjectOf,
} from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { startFakeCluster, startOperator } from 'kubeloop/testing';
import { onTestFinished } from 'vitest';
import { z } from 'zod';

export const Note = defineResource({
  group: 'kit.example.com',
  version: 'v1',
  kind: 'Note',
  plural: 'notes',
  scope: 'Namespaced',
  spec: z.object({ text: z.string() }),
  status: z.object({ text: z.string(), child: z.string(), at: z.string(), sent: z.boolean() }),
});
export type Note = ObjectOf<typeof Note>;

export const note = (name, text = 'one') => ({ metadata: { name }, spec: { text } });

export function operatorOf(reconcile: Controller<Note>['reconcile'], rest = {}) {
  const controller = defineController({
    name: 'notes',
    for: Note,
    uses: [ConfigMap],
    reconcile,
    ...rest,
  });
  return defineOperator({ name: 'kit', controllers: [controller] });
}

/** Copies each Note's text to a ConfigMap, and then to its status. */
export const copier = operatorOf(async ({ metadata: { name }, spec: { text } }, ctx) => {
  await ctx.apply(ConfigMap, { metadata: { name }, data: { text } });
  await ctx.status({ text });
});

/** Copies each Note's text to every member that is not labelled `skip`. */
export const spreader = operatorOf(
  async ({ metadata: { name }, spec: { text } }, ctx) => {
    const members = (await ctx.clusters()).filter(({ labels }) => !labels.skip);
    const child = { metadata: { name }, data: { text } };
    await Promise.all(members.map((it) => ctx.cluster(it.name).apply(ConfigMap, child)));
  },
  { prune: true },
);

export async function fakeCluster(options = {}) {
  const cluster = await startFakeCluster(options);
  onTestFinished(() => cluster.stop());
  return cluster;
}

export async function started(...args: Parameters<typeof startOperator>) {
  const operator = await startOperator(...args);
  onTestFinished(operator.stop);
  return operator;
}

export const textIn = async ({ client }, name) => (await client.get(ConfigMap, name))?.data?.text;

export const summary = (writes) =>
  writes.map(({ verb, kind, name, subresource }) =>
    [verb, kind, name, subresource].filter(Boolean).join(' '),
  );
