import { formatKey } from '../../objects/types.js';
import type { Identity, Mention, ObjectId, RunReport, Tick, WriteReport } from './reports.js';

export interface Past {
  readonly identity: Identity;
  /** The newest first. */
  readonly runs: readonly RunReport[];
  /** What its runs have created and not deleted, by `objectIdText`. It outlasts those runs. */
  readonly created: ReadonlyMap<string, Mention>;
}

const runsPerObject = 10;
/** The limit on the runs, triggers, reads and writes that are kept, for all objects together. */
const maxLines = 100_000;
/** A longer text counts for more lines. */
const lineLength = 200;
const maxCreated = 500;
const timelineSeconds = 120;
const nothing: Past['created'] = new Map();

/** One operator's last runs. It forgets first the objects that have been quiet for longest. */
export class History {
  readonly #pasts = new Map<string, Past>();
  readonly #ticks = new Map<string, Tick[]>();
  #lines = 0;

  /** In the order of their last runs. */
  get pasts(): Iterable<Past> {
    return this.#pasts.values();
  }

  pastOf(controller: string, object: ObjectId): Past | undefined {
    return this.#pasts.get(idOf(controller, object));
  }

  ticksOf(controller: string): readonly Tick[] {
    return this.#ticks.get(controller) ?? [];
  }

  add(identity: Identity, run: RunReport, now: number): void {
    const id = idOf(identity.controller, identity.object);
    const before = this.#remove(id);
    const runs = [run, ...(before?.runs ?? [])].slice(0, runsPerObject);
    const past = { identity, runs, created: createdAfter(run, before?.created ?? nothing) };
    this.#pasts.set(id, past);
    this.#lines += linesOf(past);
    if (this.#lines > maxLines) this.#trim();
    this.#count(identity.controller, run, Math.floor(now / 1000));
  }

  /** A tenth at a time, since finding a Map's first entry gets slow while entries go one by one. */
  #trim(): void {
    for (const id of this.#pasts.keys()) {
      if (this.#lines <= 0.9 * maxLines) return;
      this.#remove(id);
    }
  }

  #remove(id: string): Past | undefined {
    const past = this.#pasts.get(id);
    this.#pasts.delete(id);
    if (past) this.#lines -= linesOf(past);
    return past;
  }

  #count(controller: string, { result }: RunReport, second: number): void {
    if (this.#ticks.get(controller)?.at(-1)?.second !== second)
      this.#beginSecond(controller, second);
    const ticks = this.#ticks.get(controller)!;
    const tick = ticks.pop()!;
    const count = result === 'success' || result === 'waiting' ? 'succeeded' : 'failed';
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

export function identityText({ operator, controller, object }: Identity): string {
  return `${operator} ${idOf(controller, object)}`;
}

function createdAfter({ writes }: RunReport, before: Past['created']): Past['created'] {
  const changes = writes.items.filter(({ result }) => result === 'created' || result === 'deleted');
  if (changes.length === 0) return before;
  const created = new Map(before);
  for (const { text, object, result } of changes) {
    if (object && result === 'created') created.set(objectIdText(object), { text, object });
    else if (object) created.delete(objectIdText(object));
  }
  return created.size > maxCreated ? new Map([...created].slice(-maxCreated)) : created;
}

function linesOf({ runs, created }: Past): number {
  let lines = created.size;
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
