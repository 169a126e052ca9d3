import { PersistentVolumeClaim, Pod } from '../../../api/core/v1.js';
import { defineController, type Controller, type Resource } from '../../../index.js';
import { messageOf } from '../../shared.js';
import { containerName, podLabel, podNameOf } from '../engine/names.js';
import { refersTo, wasBound } from '../engine/rules.js';

const annotation = 'kubeloop.dev/populate-progress';
const intervalMs = 10_000;
/** What `kubeloop populate` logs. No other text of a Pod's reaches the claim. */
const progressLine = /^received [\d.]+ MiB(?: of [\d.]+ MiB \(\d+%\))?$/gm;

/**
 * Copies a download's progress from its Pod's log to an annotation of the claim, since the Pod has no
 * token. Events would use up the claim's rate limit. It is a controller of its own so that a node
 * that does not answer holds up no population.
 */
export function progressController(
  sources: readonly Resource[],
  namespace: string | undefined,
): Controller {
  const scope =
    namespace === undefined ? { labels: { [podLabel]: 'true' } } : { namespaces: [namespace] };
  return defineController({
    name: 'populator-progress',
    for: {
      kind: PersistentVolumeClaim,
      where: (claim) => sources.some((it) => refersTo(claim, it)),
    },
    uses: [{ kind: Pod, readOnly: true, subresources: ['log'], ...scope }],
    fairness: 'namespace',
    async reconcile(claim, ctx) {
      const { uid, annotations } = claim.metadata;
      const key = { namespace: namespace ?? claim.metadata.namespace, name: podNameOf(claim) };
      const pod = wasBound(claim) ? undefined : await ctx.get(Pod, key);
      let progress: string | undefined;
      if (pod?.status?.phase === 'Running') {
        ctx.requeueAfter(intervalMs);
        const signal = AbortSignal.timeout(intervalMs);
        const log = await ctx
          .logs(pod, { container: containerName, tailLines: 10, limitBytes: 2 ** 16, signal })
          .catch((error: unknown) => ctx.log.debug(`no progress to show: ${messageOf(error)}`));
        progress = log?.match(progressLine)?.at(-1);
      }
      if (progress === annotations?.[annotation]) return;
      await ctx.patch(PersistentVolumeClaim, claim, {
        metadata: { uid, annotations: { [annotation]: progress ?? null } },
      });
    },
  });
}
