import { formatDuration } from '../../support/duration.js';
import { secretsReadBy } from '../../tracking/read-subscription.js';
import { describeWakeReason } from '../words.js';
import type { Past } from './history.js';
import { healthOf, objectOf, keySummaryOf, type Entry } from './inspected-operator.js';
import { linksOf } from './links.js';
import { maxMessageLength, relationsOf } from './mentions.js';
import type { Explanation } from './reports.js';

const maxLinks = 100;

/** Why a key has run, what it depends on, and when it will run again. */
export function explain(entry: Entry): Explanation {
  const summary = keySummaryOf(entry);
  const runs = entry.operator.history.runsOf(summary.controller, summary.object);
  const redactor = entry.runner.fleet.env.redactor.scope();
  redactor.addFrom(objectOf(entry));
  redactor.addFrom(secretsReadBy(entry.keyState.dependencies));
  const scrub = (text: string | undefined): string | undefined =>
    text && redactor.scrub(text, maxMessageLength);
  return {
    ...summary,
    message: summary.message ?? scrub(healthOf(entry).message),
    next: nextOf(entry),
    links: relationsOf(linksOf(entry, summary.object, runs), maxLinks, (link) => ({
      ...link,
      message: scrub(link.message),
    })),
    runs,
  };
}

export function explainGone({ identity, runs }: Past): Explanation {
  return {
    ...identity,
    state: 'gone',
    failures: 0,
    warnings: [],
    health: 'NotFound',
    next: { text: 'never, unless it comes back: it was deleted, or is no longer for this replica' },
    links: { items: [], total: 0, totalWritten: 0 },
    runs,
  };
}

function nextOf({ state, keyState, runner, failures }: Entry): Explanation['next'] {
  const why = (keyState.reasons ?? (keyState.timer ? [keyState.timer] : []))
    .map(describeWakeReason)
    .join('; ');
  switch (state) {
    case 'running':
      return { text: why ? `running now, and then again: ${why}` : 'running now' };
    case 'due': {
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
      const text = 'when it, or what it depends on, changes';
      return { text: failures > 0 ? `${text}; a TerminalError is not retried` : text };
    }
  }
}
