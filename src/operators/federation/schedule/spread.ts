import type { SpreadConstraint } from '../api/policy.js';
import { fieldLabels } from '../rules/affinity.js';
import { at } from '../rules/json.js';
import type { Member } from '../rules/placement.js';

interface Bounds {
  readonly min: number;
  readonly max: number;
}

/** How many members to choose and, if there is a `label`, how many of its values among them. */
export interface Spread {
  readonly members: Bounds;
  readonly domains: Bounds;
  readonly label: string | undefined;
}

export function spreadOf(constraints: readonly SpreadConstraint[] = []): Spread {
  const labelOf = ({ spreadByField: field, spreadByLabel }: SpreadConstraint) =>
    spreadByLabel || (field && field !== 'cluster' ? fieldLabels[field] : undefined);
  const boundsOf = (it: SpreadConstraint | undefined): Bounds => ({
    min: it?.minGroups || 1,
    max: it?.maxGroups || Infinity,
  });
  const byDomain = constraints.find(labelOf);
  return {
    members: boundsOf(constraints.find((it) => !labelOf(it))),
    domains: boundsOf(byDomain),
    label: byDomain && labelOf(byDomain),
  };
}

function domainOf({ label }: Spread, { labels }: Member): unknown {
  return label === undefined ? '' : at(labels, label);
}

/** As many of the members as the maximums allow, with a preference for the first. */
export function chooseBySpread<M extends Member>(spread: Spread, ranked: readonly M[]): M[] {
  const usable = ranked.filter((it) => domainOf(spread, it) !== undefined);
  const chosen = chooseInOrder(spread, usable);
  if (spread.label === undefined || chosen.length >= spread.members.min) return chosen;
  // The preferred domains may be too small.
  const sizeOf = (member: M): number =>
    usable.filter((it) => domainOf(spread, it) === domainOf(spread, member)).length;
  return chooseInOrder(
    spread,
    usable.toSorted((a, b) => sizeOf(b) - sizeOf(a)),
  );
}

function chooseInOrder<M extends Member>(spread: Spread, members: readonly M[]): M[] {
  const chosen = new Set<M>();
  const domains = new Set<unknown>();
  const take = (isWanted: (domain: unknown) => boolean): void => {
    for (const member of members) {
      const domain = domainOf(spread, member);
      if (chosen.size >= spread.members.max || !isWanted(domain)) continue;
      chosen.add(member);
      domains.add(domain);
    }
  };
  take((domain) => !domains.has(domain) && domains.size < spread.domains.min);
  take((domain) => domains.has(domain) || domains.size < spread.domains.max);
  return [...chosen];
}

/** Says which minimum the members miss, if any. */
export function missedMinimum(spread: Spread, chosen: readonly Member[]): string | undefined {
  if (chosen.length < spread.members.min)
    return `the spread needs ${spread.members.min} members, and can have ${chosen.length}`;
  const { size } = new Set(chosen.map((it) => domainOf(spread, it)));
  return size < spread.domains.min
    ? `the spread needs ${spread.domains.min} values of ${spread.label}, and can have ${size}`
    : undefined;
}
