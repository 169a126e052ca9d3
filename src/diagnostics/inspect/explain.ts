import { SecretRedactor } from '../../controller/reconcile/secret-redactor.js';
import { describeWakeReason } from '../words.js';
import { formatDuration } from '../../support/duration.js';
import { healthOf, objectOf, standingOf, type Entry } from './inspected-operator.js';
import type { Past } from './history.js';
import { linksOf } from './links.js';
import { longestMessage, relationsOf } from './mentions.js';
import type { Explanation } from './reports.js';

const mostLinks = 100;

/** Why a key has run, what it depends on, and when it will run again. */
export function explain(entry: Entry): Explanation {
  const standing = standingOf(entry);
  const runs = entry.guest.history.runsOf(standing.controller, standing.object);
  const secrets = new SecretRedactor();
  secrets.addFrom(objectOf(entry));
  secrets.addTracked(entry.task.dependencies);
  const scrub = (text: string | undefined): string | undefined =>
    text && secrets.scrub(text, longestMessage);
  return {
    ...standing,
    message: standing.message ?? scrub(healthOf(entry).message),
    next: nextOf(entry),
    links: relationsOf(linksOf(entry, standing.object, runs), mostLinks, (link) => ({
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

function nextOf({ state, task, loop, failures }: Entry): Explanation['next'] {
  const why = (task.causes ?? (task.timer ? [task.timer] : [])).map(describeWakeReason).join('; ');
  switch (state) {
    case 'running':
      return { text: why ? `running now, and then again: ${why}` : 'running now' };
    case 'due': {
      const pause = loop.blueprint.controller.debounce ? ' and its debounce has passed' : '';
      return { text: `as soon as a worker is free${pause}${why && `: ${why}`}` };
    }
    case 'waiting':
      return { text: `once the cache of ${loop.blueprint.kind.kind} has synced` };
    case 'delayed': {
      const left = Math.max(0, task.timer!.at - loop.fleet.base.services.clock.now());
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
