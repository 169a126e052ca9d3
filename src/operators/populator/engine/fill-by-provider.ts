import { requireSource } from './inputs.js';
import type { Population } from './population.js';
import type { ProviderRequest } from './options.js';
import { isBlock } from './rules.js';

/** Calls the storage system. True once it has filled the volume. */
export async function fillByProvider(
  population: Population,
  target: Pick<ProviderRequest<unknown>, 'prime' | 'storageClass' | 'volume'>,
): Promise<boolean> {
  const { claim, ctx } = population;
  const provider = population.options.provider!;
  const source = await requireSource(population);
  if (!source) return false;
  const request = { ...target, source, claim, block: isBlock(claim) };
  try {
    await population.reporting('PopulateOperationStartError', () =>
      provider.populate(request, ctx),
    );
    const isComplete = await population.reporting('PopulateOperationFailed', () =>
      provider.isComplete ? provider.isComplete(request, ctx) : true,
    );
    if (isComplete)
      population.inform(
        'PopulateOperationFinished',
        `volume ${target.volume.metadata.name} is filled`,
      );
    else ctx.requeueAfter(provider.pollInterval ?? 2000);
    return isComplete;
  } catch (error) {
    population.record('failed');
    throw error;
  }
}
