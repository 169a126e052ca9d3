import type { Answer, Overview } from '../reports.js';
import { detailView } from './detail.js';
import { show } from './dom.js';
import { clustersView, controllersView, objectsView, runsView } from './overview.js';
import { badge, questionFor } from './parts.js';

const interval = 1000;
const filter = document.querySelector<HTMLInputElement>('#filter')!;
let latest: AbortController | undefined;
let timer: number | undefined;

async function ask<T>(path: string, signal: AbortSignal): Promise<T> {
  const reply = await fetch(path, {
    signal: AbortSignal.any([signal, AbortSignal.timeout(10_000)]),
  });
  if (!reply.ok) throw new Error(await reply.text());
  return (await reply.json()) as T;
}

async function draw(signal: AbortSignal, isChoice: boolean): Promise<void> {
  const overview = await ask<Overview>(
    `api/overview?filter=${encodeURIComponent(filter.value)}`,
    signal,
  );
  const { now, operators, controllers, clusters, objects, runs } = overview;
  const [first] = objects.items;
  if (first && location.hash.length <= 1)
    history.replaceState(null, '', `#${questionFor(first.object, first.controller)}`);
  const question = String(new URLSearchParams(location.hash.slice(1)));
  const answer = question ? await ask<Answer>(`api/explain?${question}`, signal) : undefined;
  show('operators', operators, (all) =>
    all.map(({ name, standby }) => (standby ? `${name} (standby)` : name)).join(', '),
  );
  show('controllers', [controllers, Math.floor(now / 1000)], controllersView);
  show('clusters', clusters, clustersView);
  show('objects', [objects, question], objectsView, isChoice);
  show('detail', [answer, question], detailView, isChoice);
  show('runs', runs, runsView, isChoice);
}

/** Asks now, and then again and again for as long as the page is seen. */
async function refresh(isChoice = false): Promise<void> {
  clearTimeout(timer);
  latest?.abort();
  if (document.hidden) return;
  const { signal } = (latest = new AbortController());
  const started = performance.now();
  const isLive = await draw(signal, isChoice).then(
    () => true,
    () => false,
  );
  if (signal.aborted) return;
  document.body.classList.toggle('stale', !isLive);
  show('connection', isLive, (live) =>
    live ? badge('good', 'live') : badge('bad', 'no answer, retrying'),
  );
  // The slower the answer, the less often it is asked for, so that the page does not slow a large
  // operator.
  const took = isLive ? performance.now() - started : 0;
  timer = setTimeout(() => void refresh(), Math.min(Math.max(interval, 5 * took), 10 * interval));
}

filter.addEventListener('input', () => void refresh(true));
addEventListener('hashchange', () => void refresh(true));
document.addEventListener('visibilitychange', () => void refresh());
void refresh();
