import { inProgress, type StatusResult } from './result.js';
import type { ReadCondition, Subject } from './subject.js';

const reason = 'LatestGenerationNotObserved';

/** InProgress if the object's controller has reported on another generation. */
export function unobserved(
  { kind }: Subject,
  generation: bigint | undefined,
  observed: bigint | undefined,
): StatusResult | undefined {
  if (generation === undefined || observed === undefined || generation === observed) {
    return undefined;
  }
  return inProgress(
    reason,
    `${kind} generation is ${generation}, but latest observed generation is ${observed}`,
  );
}

/** InProgress if the condition was written for an earlier generation. */
export function outdated(
  subject: Subject,
  { type, observedGeneration }: Pick<ReadCondition, 'type' | 'observedGeneration'>,
): StatusResult | undefined {
  const generation = subject.count('metadata.generation');
  // Zero is what a Go controller writes when it does not fill the field in.
  if (!observedGeneration || observedGeneration >= generation) return undefined;
  return inProgress(
    reason,
    `${subject.kind} generation is ${generation}, but its ${type} condition is from generation ${observedGeneration}`,
  );
}
