import { Node, Pod } from '../../../api/core/v1.js';
import { defineState, type BaseContext, type Client, type UnknownObject } from '../../../index.js';
import { messageOf } from '../../shared.js';
import type { KubeFedCluster } from '../api/core.js';
import type { Schedule } from '../api/schedule.js';
import { askForRoom } from '../pull/questions.js';
import { at } from '../rules/json.js';
import { podSpecOf } from '../rules/pod-spec.js';
import { isPulled } from '../rules/work.js';
import { Reservations } from '../schedule/reservations.js';
import { addTo, amountsOf, countFitting, requestOf, type Room } from '../schedule/room.js';

/** Nodes and Pods are not watched. A reading serves all objects for this long. */
export const roomLifetimeMs = 10_000;
const pageSize = 250;

/**
 * What a cluster's usable Nodes have left, after the Pods that run on them or wait for a Node. Only a
 * page of objects is in memory at a time.
 */
export async function readRoom(client: Pick<Client, 'pages'>): Promise<Room> {
  const free = new Map<string, number>();
  const usable = new Set<string>();
  for await (const { items } of client.pages(Node, { pageSize })) {
    for (const { metadata, spec, status } of items) {
      const isDown = status?.conditions?.some((it) => it.type === 'Ready' && it.status !== 'True');
      if (spec?.unschedulable || isDown) continue;
      usable.add(metadata.name);
      addTo(free, amountsOf(status?.allocatable));
    }
  }
  const fields = 'status.phase!=Succeeded,status.phase!=Failed';
  for await (const { items } of client.pages(Pod, { pageSize, fields })) {
    for (const { spec } of items)
      if (!spec?.nodeName || usable.has(spec.nodeName)) addTo(free, requestOf(spec), -1);
  }
  return Object.fromEntries(free);
}

interface MemberRoom {
  readonly reservations: Reservations;
  room?: Room;
  failure?: string;
  expiresAt: number;
  reading?: Promise<void>;
}

const rooms = defineState('operator', () => new Map<string, MemberRoom>());

/** The members' room, as one run for one object sees and uses it. */
export class RoomAccount {
  readonly #ctx: BaseContext;
  readonly #template: UnknownObject;
  readonly #previous: Schedule | undefined;

  constructor(ctx: BaseContext, template: UnknownObject, previous: Schedule | undefined) {
    this.#ctx = ctx;
    this.#template = template;
    this.#previous = previous;
  }

  /** Reads a member's room, unless another run has just done so. Gives the cause of a failure. */
  async refresh(cluster: KubeFedCluster): Promise<string | undefined> {
    const entry = this.#of(cluster.metadata.name);
    if (this.#now() >= entry.expiresAt) entry.reading ??= this.#read(cluster, entry);
    await entry.reading;
    return entry.failure;
  }

  /** How many more replicas fit. To let no other run take them, {@link reserve} before an `await`. */
  countIn(member: string): number {
    const { room, reservations } = this.#of(member);
    if (!room) return 0;
    const request = requestOf(podSpecOf(this.#template));
    const free = reservations.subtractFrom(room);
    // An earlier run may have reserved replicas, and then failed to store its schedule.
    const unstored = reservations.pendingUpTo(this.#template.metadata.uid) - this.#statedIn(member);
    addTo(free, request, Math.max(unstored, 0));
    return countFitting(free, request);
  }

  /** Counts a schedule's new replicas against the members' room until their Pods exist. */
  reserve({ clusters }: Schedule, copies: ReadonlyMap<string, unknown>): void {
    const { uid } = this.#template.metadata;
    for (const [member, { reservations }] of this.#ctx.state(rooms)) {
      if (reservations.pendingUpTo(uid) === 0) continue;
      const stated = clusters.find(({ name }) => name === member)?.replicas ?? 0;
      if (podsOf(copies.get(member)) >= stated) reservations.settle(uid, this.#now());
    }
    for (const { name, replicas = 0 } of clusters) {
      const from = Math.max(this.#statedIn(name), podsOf(copies.get(name)));
      if (replicas <= from) continue;
      const request = requestOf(podSpecOf(this.#template));
      this.#of(name).reservations.add(uid, request, from, replicas, this.#now());
    }
  }

  async #read(cluster: KubeFedCluster, entry: MemberRoom): Promise<void> {
    const startedAt = this.#now();
    const read = async (): Promise<Room> =>
      isPulled(cluster)
        ? askForRoom(this.#ctx.live, cluster)
        : readRoom(this.#ctx.cluster(cluster.metadata.name).live);
    const outcome = await read().then(
      (room) => ({
        room,
        failure: Object.values(room).some((it) => it > 0)
          ? undefined
          : 'no ready Node reports anything free',
      }),
      (error: unknown) => ({ room: undefined, failure: messageOf(error) }),
    );
    entry.reading = undefined;
    this.#ctx.signal.throwIfAborted();
    Object.assign(entry, outcome, { expiresAt: this.#now() + roomLifetimeMs });
    entry.reservations.forgetUpTo(startedAt, this.#now());
  }

  #of(member: string): MemberRoom {
    const all = this.#ctx.state(rooms);
    if (!all.has(member)) all.set(member, { reservations: new Reservations(), expiresAt: 0 });
    return all.get(member)!;
  }

  #statedIn(member: string): number {
    return this.#previous?.clusters.find(({ name }) => name === member)?.replicas ?? 0;
  }

  #now(): number {
    return this.#ctx.now().getTime();
  }
}

function podsOf(copy: unknown): number {
  return Number(at(copy, 'status', 'replicas') ?? 0);
}
