import { inProgress, type Verdict } from './result.js';
import { integerOf, type ReadCondition, type Subject } from './subject.js';

const reason = 'LatestGenerationNotObserved';

/** InProgress if the object's controller has reported on another generation. */
export function unobserved(
  { kind }: Subject,
  generation: bigint | undefined,
  observed: bigint | undefined,
): Verdict | undefined {
  if (generation === undefined || observed === undefined || generation === observed) {
    return undefined;
  }
  return inProgress(
    reason,
    `${kind} generation is ${generation}, but latest observed generation is ${observed}`,
  );
}

/** Some controllers write a generation as text. */
export function generationOf(value: unknown): bigint | undefined {
  return typeof value === 'string' && /^-?\d{1,19}$/.test(value) ? BigInt(value) : integerOf(value);
}

/** As `unobserved`, where `status.observedGeneration` may also be text, or a hash of the spec. */
export function unobservedInAnyForm(subject: Subject): Verdict | undefined {
  const generation = generationOf(subject.value('metadata.generation'));
  const given = subject.value('status.observedGeneration');
  const observed = generationOf(given);
  // A hash may happen to have only digits.
  const isHash =
    typeof given === 'string' && given.length >= 8 && (observed ?? 0n) > (generation ?? 0n);
  return isHash ? undefined : unobserved(subject, generation, observed);
}

/** InProgress if the condition was written for an earlier generation. */
export function outdated(
  subject: Subject,
  { type, observedGeneration }: Pick<ReadCondition, 'type' | 'observedGeneration'>,
): Verdict | undefined {
  const generation = generationOf(subject.value('metadata.generation')) ?? 0n;
  // Zero is what a Go controller writes when it does not fill the field in.
  if (!observedGeneration || observedGeneration >= generation) return undefined;
  return inProgress(
    reason,
    `${subject.kind} generation is ${generation}, but its ${type} condition is from generation ${observedGeneration}`,
  );
}
