import { requireSource } from './inputs.js';
import type { Job } from './job.js';
import type { ProviderRequest } from './options.js';
import { isBlock } from './rules.js';

/** Calls the storage system. True once it has filled the volume. */
export async function fillByProvider(
  job: Job,
  site: Pick<ProviderRequest<unknown>, 'prime' | 'storageClass' | 'volume'>,
): Promise<boolean> {
  const { claim, ctx } = job;
  const provider = job.options.provider!;
  const source = await requireSource(job);
  if (!source) return false;
  const request = { ...site, source, claim, block: isBlock(claim) };
  try {
    await job.reporting('PopulateOperationStartError', () => provider.populate(request, ctx));
    const isComplete = await job.reporting('PopulateOperationFailed', () =>
      provider.isComplete ? provider.isComplete(request, ctx) : true,
    );
    if (isComplete)
      job.inform('PopulateOperationFinished', `volume ${site.volume.metadata.name} is filled`);
    else ctx.requeueAfter(provider.pollInterval ?? 2000);
    return isComplete;
  } catch (error) {
    job.record('failed');
    throw error;
  }
}
