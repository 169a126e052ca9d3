/*
 * What the words in condition types, reasons and phases mean. Names are compared word by word, so
 * `UpdateFailed`, `UPDATE_FAILED` and `example.com/update-failed` are the same.
 */

export type Meaning = 'good' | 'pending' | 'failed';

const setOf = (text: string): ReadonlySet<string> => new Set(text.trim().split(/\s+/));

const failures = setOf(`
  aborted broken canceled cancelled conflicted corrupted crash crashed degraded denied err error
  errored errors exceeded fail failed failing failure failures fatal faulted invalid lost malformed
  misconfigured refused rejected stalled terminal timedout timeout unrecoverable unsuccessful`);

/** Not well, but often on the way up, as a new cluster is "red" until its first node has started. */
const shortfalls = setOf(`
  backoff blocked disconnected down expired inactive inconclusive incomplete missing offline orphan orphaned outdated partial
  partially pending red unavailable unbound unhealthy unknown unreachable unready unschedulable unsynced
  warn yellow`);

/** Phases before the work is done that do not end in "ing". */
const earlyPhases = setOf('init new progress queued requested submitted wait');

/** Words in "ing" that name a lasting state, and not a step towards one. */
const lastingStates = setOf(`
  existing following leading listening monitoring operating passing publishing replicating running
  serving streaming warning watching working`);

/** Words that end the name of something that should be true. */
const successes = setOf(`
  accepted admitted applied available bound complete completed configured connected created deployed
  established healthy initialised initialized installed programmed promoted provisioned ready
  reachable reconciled registered resolved succeeded success successful successfully synced
  synchronized valid validated`);

const goodPhases = setOf(
  'active compliant done exists finished green ok online operational running serving stable',
);

/** Longer names are prose, and only their start is read. */
const maxNameLength = 200;

/** The words of a name in lower case, without a prefix such as `example.com/` or `ACK.`. */
export function wordsOf(name: string): string[] {
  const bare = name.slice(0, maxNameLength).replace(/^\S*[./](?=\S)/, '');
  return (bare.match(/[A-Z]+(?![a-z])|[A-Z]?[a-z]+/g) ?? []).map((word) => word.toLowerCase());
}

/** `NoErrors` and `OnFailureHooksRan` report no failure. */
export function namesFailure(words: readonly string[]): boolean {
  const denials = ['no', 'not', 'on', 'without'];
  const at = words.findIndex((word) => failures.has(word));
  if (at < 0) return words.join('').includes('timedout');
  return !words.slice(0, at).some((word) => denials.includes(word));
}

export const isFailureWord = (word = ''): boolean => failures.has(word);

/** Such as `NotReady`, `PartiallyReady`, `Unavailable` and `OutOfSync`. */
export function namesShortfall(words: readonly string[]): boolean {
  if (words[0] === 'no') return false;
  if (words[0] === 'non') return true;
  const denied = words.includes('not') ? words.slice(words.indexOf('not') + 1) : [];
  return (
    words.some((word) => shortfalls.has(word)) ||
    denied.some(
      (word) => successes.has(word) || goodPhases.has(word) || ['found', 'started'].includes(word),
    ) ||
    /outof(sync|date)|backoff/.test(words.join(''))
  );
}

/** Such as `DatabaseReady`, `ResolvedRefs` and `ResourcesUpToDate`. */
export function namesSuccess(words: readonly string[]): boolean {
  return successes.has(words.at(-1) ?? '') || /(uptodate|resolvedrefs)$/.test(words.join(''));
}

/** What the value of a field such as `status.phase` means, if it is in known words. */
export function meaningOfPhase(phase: string): Meaning | undefined {
  const words = wordsOf(phase);
  if (words.join('') === 'failingover') return 'pending';
  // A phase such as `PendingRetryAfterError` says itself that the work goes on.
  if (namesFailure(words)) return words.some((it) => it.startsWith('retr')) ? 'pending' : 'failed';
  if (namesShortfall(words) || words.join('') === 'warning') return 'pending';
  const isStep = (word: string): boolean =>
    earlyPhases.has(word) || (word.length > 5 && word.endsWith('ing') && !lastingStates.has(word));
  // `NewReplicaSetAvailable` and `ProvisioningComplete` are done, and `WaitingForReady` is not.
  if (namesSuccess(words) && (words[0] === 'new' || !isStep(words[0]!))) return 'good';
  if (words.length === 2 && /^(complete|succe)/.test(words[1]!)) return 'good';
  if (words.some(isStep)) return 'pending';
  return words.some((word) => goodPhases.has(word) || successes.has(word)) ? 'good' : undefined;
}
