import { PersistentVolumeClaim } from '../../../api/core/v1.js';
import { defineController, type Controller, type Resource } from '../../../index.js';
import { keyOf, reportFailure, type WithConditions } from '../../shared.js';
import { revisionOf } from '../engine/drafts.js';
import { namesOf, primeNameOf } from '../engine/names.js';
import { refersTo, wasBound } from '../engine/rules.js';

/** Keeps `Stalled` on a source while a claim cannot be filled from its present spec. */
export function sourceStatusController(kind: Resource<WithConditions>): Controller {
  const names = namesOf(kind.group);
  const indexes = {
    failedWith({ metadata: { annotations = {} } }: PersistentVolumeClaim) {
      const revision = annotations[names.sourceRevision];
      return revision && annotations[names.failures] ? [revision] : [];
    },
    awaits(claim: PersistentVolumeClaim) {
      if (!refersTo(claim, kind) || wasBound(claim)) return [];
      const { namespace, name } = claim.spec!.dataSourceRef!;
      return [keyOf({ namespace: namespace || claim.metadata.namespace, name })];
    },
  };
  return defineController({
    name: `${kind.kind.toLowerCase()}-status`,
    for: kind,
    uses: [{ kind: PersistentVolumeClaim, readOnly: true, indexes }],
    async reconcile(source, ctx) {
      const primes = await ctx.list(PersistentVolumeClaim, {
        index: { failedWith: revisionOf(source) },
      });
      const failed = new Set(primes.map(({ metadata }) => metadata.name));
      const waiting =
        failed.size > 0
          ? await ctx.list(PersistentVolumeClaim, { index: { awaits: keyOf(source.metadata) } })
          : [];
      const [first, ...rest] = waiting
        .filter((claim) => failed.has(primeNameOf(claim)))
        .map(({ metadata }) => keyOf(metadata))
        .sort();
      const others = rest.length > 0 ? ` and ${rest.length} more` : '';
      // The cause is a Pod's output, which may quote a Secret. Events are redacted, and a status is not.
      const message = `filling PersistentVolumeClaim ${first}${others} has failed; the claim's Events have the cause`;
      await reportFailure(ctx, source, first ? { reason: 'PopulatorFailed', message } : undefined);
    },
  });
}
