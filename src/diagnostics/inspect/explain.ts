import { formatKey } from '../../objects/types.js';
import { pausedAnnotation } from '../../objects/lifecycle.js';
import { formatDuration } from '../../support/duration.js';
import { describeWakeReason } from '../words.js';
import { verdictOf } from './cached.js';
import { judged, keySummaryOf } from './health.js';
import type { Past } from './history.js';
import { pastOf, scrubberOf, type Entry, type InspectedOperator } from './inspected-operator.js';
import { linksOf } from './links.js';
import { reporterOf } from './members.js';
import { relationsOf } from './mentions.js';
import { bestInformerOf, objectStateOf, type Setting } from './object-state.js';
import { byInterest, isOverdue } from './recorder.js';
import type { Explanation, RunReport, Some } from './reports.js';

const maxLinks = 100;
const maxMatches = 10;
const maxPerRun = 50;

/** Why a key has run, what it depends on, and when it will run again. */
export function explain(entry: Entry, { operators, limit }: Setting): Explanation {
  const key = judged(entry);
  const summary = keySummaryOf(key);
  const scrub = scrubberOf([entry], operators);
  const links = linksOf(entry, summary.object, Math.max(maxMatches, limit));
  return {
    ...summary,
    decidedBy: key.decidedBy,
    ...objectStateOf({ operators, limit }, summary.object, scrub, reporterOf(entry)),
    next: nextOf(entry),
    links: relationsOf(links, Math.max(maxLinks, limit), (link) => ({
      ...link,
      message: link.message && scrub(link.message),
    })),
    runs: shortened(pastOf(entry)?.runs ?? [], limit),
  };
}

/** A key that its controller no longer has. Only a cache can tell whether the object is gone too. */
export function explainGone(
  { runtime }: InspectedOperator,
  { identity, runs }: Past,
  { operators, limit }: Setting,
): Explanation {
  const informer = bestInformerOf(operators, identity.object);
  const now = informer ? verdictOf(informer, formatKey(identity.object)) : {};
  const isDeleted = now.health === 'NotFound';
  const scrub = scrubberOf([], operators);
  const error = runs[0]?.error;
  const text = runtime.isStopping
    ? stopping
    : isDeleted
      ? 'never, unless it comes back: it was deleted'
      : 'never, unless it comes back: this controller or this replica no longer has it';
  return {
    ...identity,
    state: 'gone',
    failures: 0,
    warnings: [],
    ...(error && !isDeleted
      ? { health: 'Failed', message: error }
      : { ...now, message: now.message && scrub(now.message) }),
    ...objectStateOf({ operators, limit }, identity.object, scrub),
    next: { text },
    links: { items: [], total: 0, totalWritten: 0 },
    runs: shortened(runs, limit),
  };
}

function shortened(runs: readonly RunReport[], limit: number): RunReport[] {
  const first = <T>({ items, total }: Some<T>): Some<T> => ({
    items: items.slice(0, Math.max(maxPerRun, limit)),
    total,
  });
  return runs.map(({ reads, writes, ...run }) => ({
    ...run,
    reads: first(reads),
    writes: first(
      writes.total > maxPerRun ? { ...writes, items: writes.items.toSorted(byInterest) } : writes,
    ),
  }));
}

const stopping = 'none: the operator is stopping';

function nextOf({ state, keyState, runner, failures, operator }: Entry): Explanation['next'] {
  if (operator.runtime.isStopping)
    return { text: state === 'running' ? `running now, and then ${stopping}` : stopping };
  if (isOverdue(keyState)) return { text: 'not before the run that timed out has returned' };
  const why = (keyState.reasons ?? (keyState.timer ? [keyState.timer] : []))
    .map(describeWakeReason)
    .join('; ');
  switch (state) {
    case 'running':
      return { text: why ? `running now, and then again: ${why}` : 'running now' };
    case 'due': {
      if (runner.pacer?.isHolding)
        return { text: `at its turn under rateLimit${why && `: ${why}`}` };
      const pause = runner.spec.controller.debounce ? ' and its debounce has passed' : '';
      return { text: `as soon as a worker is free${pause}${why && `: ${why}`}` };
    }
    case 'waiting':
      return { text: `once the cache of ${runner.spec.kind.kind} has synced` };
    case 'delayed': {
      const left = Math.max(0, keyState.timer!.at - runner.fleet.env.clock.now());
      const rounded = left < 1000 ? left : Math.round(left / 1000) * 1000;
      const text = `in ${formatDuration(rounded)} (${why}), or sooner if what it depends on changes`;
      // A delay may be any finite number, which a date may not.
      return { text, at: new Date(Date.now() + left).toJSON() ?? undefined };
    }
    case 'idle': {
      if (keyState.object.pause)
        return { text: `none until the annotation ${pausedAnnotation} is removed` };
      const text = 'when it, or what it depends on, changes';
      return { text: failures > 0 ? `${text}; a TerminalError is not retried` : text };
    }
  }
}
