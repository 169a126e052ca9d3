import { formatKey } from '../../objects/types.js';
import type { Identity, Mention, ObjectId, RunReport, Tick, WriteReport } from './reports.js';

export interface Past {
  readonly identity: Identity;
  /** The newest first. */
  readonly runs: readonly RunReport[];
}

const runsPerObject = 10;
/** The limit on the runs, triggers, reads and writes that are kept, for all objects together. */
const maxLines = 100_000;
/** A longer text counts for more lines. */
const lineLength = 200;
const timelineRuns = 200;
const timelineSeconds = 120;

/** One operator's last runs. It forgets first the objects that have been quiet for longest. */
export class History {
  readonly #pasts = new Map<string, Past>();
  readonly #ticks = new Map<string, Tick[]>();
  readonly #latest: (Identity & RunReport)[] = [];
  #lines = 0;

  get pasts(): Iterable<Past> {
    return this.#pasts.values();
  }

  /** The oldest first. */
  get latest(): readonly (Identity & RunReport)[] {
    return this.#latest;
  }

  runsOf(controller: string, object: ObjectId): readonly RunReport[] {
    return this.#pasts.get(idOf(controller, object))?.runs ?? [];
  }

  ticksOf(controller: string): readonly Tick[] {
    return this.#ticks.get(controller) ?? [];
  }

  add(identity: Identity, run: RunReport, now: number): void {
    const id = idOf(identity.controller, identity.object);
    const runs = [run, ...this.#remove(id)].slice(0, runsPerObject);
    this.#pasts.set(id, { identity, runs });
    this.#lines += linesOf(runs);
    if (this.#lines > maxLines) this.#trim();
    if (this.#latest.push({ ...identity, ...run }) > timelineRuns) this.#latest.shift();
    this.#count(identity.controller, run, Math.floor(now / 1000));
  }

  /** A tenth at a time, since finding a Map's first entry gets slow while entries go one by one. */
  #trim(): void {
    for (const id of this.#pasts.keys()) {
      if (this.#lines <= 0.9 * maxLines) return;
      this.#remove(id);
    }
  }

  #remove(id: string): readonly RunReport[] {
    const runs = this.#pasts.get(id)?.runs ?? [];
    this.#pasts.delete(id);
    this.#lines -= linesOf(runs);
    return runs;
  }

  #count(controller: string, { result }: RunReport, second: number): void {
    if (this.#ticks.get(controller)?.at(-1)?.second !== second)
      this.#beginSecond(controller, second);
    const ticks = this.#ticks.get(controller)!;
    const tick = ticks.pop()!;
    const count = result === 'success' ? 'succeeded' : 'failed';
    ticks.push({ ...tick, [count]: tick[count] + 1 });
  }

  #beginSecond(controller: string, second: number): void {
    const isShown = (tick: Tick): boolean => tick.second > second - timelineSeconds;
    const ticks = [
      ...this.ticksOf(controller).filter(isShown),
      { second, succeeded: 0, failed: 0 },
    ];
    // Forgets the controllers that have not run lately, such as stopped ones from `ctx.start`.
    for (const [name, others] of this.#ticks)
      if (!isShown(others.at(-1)!)) this.#ticks.delete(name);
    this.#ticks.set(controller, ticks);
  }
}

export function objectIdText({ cluster, group, kind, ...key }: ObjectId): string {
  return JSON.stringify([cluster, group, kind, formatKey(key)]);
}

function idOf(controller: string, object: ObjectId): string {
  return `${controller} ${objectIdText(object)}`;
}

function linesOf(runs: readonly RunReport[]): number {
  let lines = 0;
  for (const { triggers, reads, writes, error = '' } of runs) {
    lines += 2 + Math.floor(error.length / lineLength);
    for (const items of [triggers, reads.items, writes.items])
      for (const item of items) lines += Math.ceil(lengthOf(item) / lineLength);
  }
  return lines;
}

function lengthOf({ text, fields = [], error = '' }: Mention & Partial<WriteReport>): number {
  return fields.reduce((sum, it) => sum + it.length, text.length + error.length);
}
