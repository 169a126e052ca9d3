import type { Answer, Overview } from '../reports.js';
import { detailView, subjectOf } from './detail.js';
import { show } from './dom.js';
import { closeAll, lengthOf, longestOf, setLength } from './more.js';
import {
  clustersView,
  controllersView,
  objectsView,
  runsView,
  stoppingView,
  totalsView,
} from './overview.js';
import { badge, questionFor } from './parts.js';
import { whenReleased } from './pointer.js';

const interval = 1000;
const filter = document.querySelector<HTMLInputElement>('#filter')!;
const onlyFailing = document.querySelector<HTMLInputElement>('#only-failing')!;
const pause = document.querySelector<HTMLButtonElement>('#pause')!;
let latest: AbortController | undefined;
let timer: number | undefined;
let isPaused = false;

async function ask<T>(path: string, signal: AbortSignal): Promise<T> {
  const reply = await fetch(path, {
    signal: AbortSignal.any([signal, AbortSignal.timeout(10_000)]),
  });
  if (!reply.ok) throw new Error(await reply.text());
  return (await reply.json()) as T;
}

function overviewQuery(): string {
  const query = new URLSearchParams({ filter: filter.value });
  if (onlyFailing.checked) query.set('failing', '');
  for (const list of ['objects', 'runs', 'clusters']) query.set(list, String(lengthOf(list)));
  return String(query);
}

async function load(signal: AbortSignal): Promise<[Overview, Answer | undefined, string]> {
  const overview = await ask<Overview>(`api/overview?${overviewQuery()}`, signal);
  const [first] = overview.objects.items;
  if (first && location.hash.length <= 1)
    history.replaceState(null, '', `#${questionFor(first.object, first.controller)}`);
  const question = String(new URLSearchParams(location.hash.slice(1)));
  const path = `api/explain?allReaders&limit=${longestOf('detail')}&${question}`;
  return [overview, question ? await ask<Answer>(path, signal) : undefined, question];
}

function draw(overview: Overview, answer: Answer | undefined, question: string): void {
  const { now, operators, failing, controllers, clusters, objects, runs } = overview;
  const filtered = `${filter.value.trim()}${onlyFailing.checked ? ' failing' : ''}`;
  show(
    'operators',
    operators.map(({ name, standby }) => (standby ? `${name} (standby)` : name)).join(', '),
  );
  show('totals', totalsView(overview));
  show('notice', stoppingView(overview));
  show('controllers', controllersView(controllers, Math.floor(now / 1000)));
  show('clusters', clustersView(clusters));
  show('objects', objectsView(objects, question, filtered !== ''));
  show('detail', detailView(answer, question));
  show('runs', runsView(runs, filtered));
  const subject = answer && subjectOf(answer, question);
  const parts = [
    subject?.text,
    subject?.health,
    failing > 0 && `${failing} failing`,
    'kubeloop inspector',
  ];
  document.title = parts.filter(Boolean).join(' · ');
}

function showConnection(overview: Overview | undefined): void {
  document.body.classList.toggle('stale', !overview);
  if (isPaused) show('connection', badge('busy', 'paused'));
  else if (!overview) show('connection', badge('bad', 'no answer, retrying'));
  else if (overview.operators.some(({ stopping }) => stopping))
    show('connection', badge('busy', 'stopping'));
  else show('connection', badge('good', 'live'));
}

/** Asks now, and then again and again for as long as the page is seen and not paused. */
async function refresh(): Promise<void> {
  clearTimeout(timer);
  latest?.abort();
  if (document.hidden) return;
  const { signal } = (latest = new AbortController());
  const started = performance.now();
  const loaded = await load(signal).catch(() => undefined);
  const took = loaded ? performance.now() - started : 0;
  await whenReleased();
  if (signal.aborted) return;
  // The slower the answer, the less often it is asked for, so that the page does not slow a large
  // operator.
  const delay = Math.min(Math.max(interval, 5 * took), 10 * interval);
  if (!isPaused) timer = setTimeout(() => void refresh(), delay);
  if (loaded) draw(...loaded);
  showConnection(loaded?.[0]);
}

/** Brings a part into view, and lets Tab go on from there. */
function goTo(id: string): void {
  const part = document.getElementById(id)!.closest<HTMLElement>('[tabindex]')!;
  part.focus({ preventScroll: true });
  const { top } = part.getBoundingClientRect();
  const header = document.querySelector('header')!.offsetHeight;
  if (top < header || top > innerHeight / 2) part.scrollIntoView();
}

function press({ list, length, show: target, filter: words }: DOMStringMap): void {
  if (list) setLength(list, Number(length));
  if (target === 'failing') [onlyFailing.checked, filter.value] = [true, words ?? ''];
  if (target) goTo(target === 'failing' ? 'objects' : target);
  void refresh();
}

document.addEventListener('click', ({ target }) => {
  const control = (target as Element).closest<HTMLElement>('a, button');
  if (control === pause) {
    isPaused = !isPaused;
    pause.textContent = isPaused ? 'Resume' : 'Pause';
  }
  if (control instanceof HTMLButtonElement) press(control.dataset);
  // A link to the object that is shown already changes no address.
  else if (control instanceof HTMLAnchorElement && control.href === location.href) goTo('detail');
});
document.addEventListener('keydown', ({ key, target }) => {
  if (target === filter || (key !== '/' && key !== 'Escape')) return;
  const chosen = document.querySelector<HTMLElement>('#objects [aria-current]');
  // Later, or the slash would be typed into the filter.
  setTimeout(() => (key === 'Escape' && chosen ? chosen : filter).focus());
});
addEventListener('hashchange', () => {
  closeAll('detail');
  goTo('detail');
  void refresh();
});
for (const input of [filter, onlyFailing]) input.addEventListener('input', () => void refresh());
document.addEventListener('visibilitychange', () => void (isPaused || refresh()));
void refresh();
