import { defineController, defineOperator, defineResource, type ClusterContext } from 'kubeloop';
import { Namespace, Secret } from 'kubeloop/api/core/v1';
import { fanOut, kubeconfigSecrets } from 'kubeloop/clusters';
import { z } from 'zod';

/** A Secret is copied only by the SharedSecret that this annotation of it names. */
export const consent = 'example.com/shared-as';

// An empty selector would match everything.
const labels = z.record(z.string(), z.string()).meta({ minProperties: 1 });

export const SharedSecret = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'SharedSecret',
  plural: 'sharedsecrets',
  // So that no right within a namespace lets a tenant make one.
  scope: 'Cluster',
  spec: z.object({
    source: z.object({ namespace: z.string().min(1), name: z.string().min(1) }),
    namespaceLabels: labels.describe('The namespaces that get a copy.'),
    clusterLabels: labels.optional().describe('The members to copy to, besides this cluster.'),
  }),
  status: z.object({
    copies: z.int32(),
    conditions: z.array(
      z.object({ type: z.string(), status: z.string(), reason: z.string(), message: z.string() }),
    ),
  }),
  printerColumns: [
    { name: 'Copies', type: 'integer', jsonPath: '.status.copies' },
    { name: 'Ready', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
  ],
});

const ready = (status: 'True' | 'False', reason: string, message: string) => [
  { type: 'Ready', status, reason, message },
];

const sharing = defineController({
  name: 'sharing',
  for: SharedSecret,
  uses: [Secret, { kind: Namespace, readOnly: true }],
  // A copy that a run does not apply is deleted, in every cluster.
  prune: true,
  async reconcile({ metadata: { name }, spec }, ctx) {
    const source = await ctx.get(Secret, spec.source);
    if (source?.metadata.annotations?.[consent] !== name) {
      const message = `there is no Secret ${spec.source.namespace}/${spec.source.name} with the annotation ${consent}=${name}`;
      return ctx.status({ copies: 0, conditions: ready('False', 'NoSource', message) });
    }

    let copies = 0;
    const problems: string[] = [];
    const copyTo = async (cluster: ClusterContext) => {
      for (const { metadata } of await cluster.list(Namespace, { labels: spec.namespaceLabels })) {
        const key = { namespace: metadata.name, name };
        if (metadata.deletionTimestamp) continue;
        if ((await cluster.get(Secret, key))?.metadata.uid === source.metadata.uid) continue;
        // `apply` refuses a Secret that is not ours. That must not hold up the other namespaces.
        await cluster.apply(Secret, { metadata: key, type: source.type, data: source.data }).then(
          () => copies++,
          (error: Error) => problems.push(error.message),
        );
      }
    };
    await copyTo(ctx);
    const members = spec.clusterLabels
      ? await fanOut(ctx, copyTo, { labels: spec.clusterLabels })
      : [];
    for (const member of members) if (!member.ok) problems.push(member.error.message);

    if (problems.length === 0) {
      return ctx.status({ copies, conditions: ready('True', 'Copied', 'all copies are current') });
    }
    // A throw would be retried too, but would put off the pruning.
    ctx.requeueAfter(60_000);
    const message = problems.sort().slice(0, 5).join('\n');
    return ctx.status({ copies, conditions: ready('False', 'NotCopied', message) });
  },
  onError: (error, _shared, ctx) =>
    ctx.status({ conditions: ready('False', 'Failed', error.message) }),
});

export default defineOperator({
  name: 'secret-sharer',
  controllers: [sharing],
  clusters: kubeconfigSecrets({ namespace: 'secret-sharer-system' }),
});
