// What the manual promises of removals, as a model with no I/O. It has one namespace, whose
// FederatedNamespace is the object `shop`. Every copy has a serial number, so that one which was
// deleted and made again can be told from one that stayed.

export const maxRemovals = 2;

/** The host's status codes, by `object member`. An empty one is a copy in sync. */
export type Codes = ReadonlyMap<string, string>;

export type Placement = 'all' | 'none' | 'east' | 'west' | 'a' | 'b';

export interface ModelObject {
  placement: Placement;
  revision: number;
  isOrphaning?: boolean;
  isPaused?: boolean;
  isDeleted?: boolean;
  /** The members on whose present registration it was placed. */
  recorded: Set<string>;
  confirmed: Set<string>;
}

export interface ModelMember {
  isJoined: boolean;
  isUp: boolean;
  isPaused?: boolean;
  zone?: string;
  /** By the name of the federated object. `theirs` is a claim that the member made itself. */
  copies: Map<string, { serial: number; revision?: number; isManaged: boolean }>;
}

export class Model {
  readonly objects = new Map<string, ModelObject>();
  readonly members = new Map<string, ModelMember>(
    ['east', 'west'].map((name) => [name, { isJoined: false, isUp: true, copies: new Map() }]),
  );
  isPaused = false;
  /** The host's Namespace is being deleted. */
  isRetiring = false;
  /** The object whose placement this step edits. */
  moved: string | undefined;
  #serial = 0;

  nextSerial(): number {
    return this.#serial++;
  }

  unjoin(member: string): void {
    Object.assign(this.members.get(member)!, { isJoined: false, isPaused: false, isUp: true });
    for (const object of this.objects.values()) object.recorded.delete(member);
  }

  /**
   * Does what the controller should. Three passes carry every effect to its end. The codes from
   * before and after the step settle only what the manual leaves open; see `#massHolds`.
   */
  converge(before: Codes, after: Codes): void {
    const massHeld = this.#massHolds(before, after);
    for (let pass = 0; pass < 3; pass++) {
      for (const [name, object] of this.objects) {
        for (const member of this.members.keys())
          this.#sync(name, object, member, massHeld.has(`${name} ${member}`));
        if (object.isDeleted && (object.isOrphaning || object.recorded.size === 0))
          this.objects.delete(name);
      }
      for (const [memberName, { copies }] of this.members) {
        if (!this.isWritable(memberName) || this.objects.get('shop')?.isPaused) continue;
        for (const [name, copy] of copies) copy.isManaged &&= this.objects.has(name);
      }
    }
    this.isRetiring = false;
    this.moved = undefined;
  }

  isWritable(member: string): boolean {
    const { isJoined, isUp, isPaused } = this.members.get(member)!;
    return isJoined && isUp && !isPaused && !this.isPaused;
  }

  #selects({ placement }: ModelObject, member: string): boolean {
    return ['all', member, this.members.get(member)!.zone].includes(placement);
  }

  /**
   * The removals that are held for the size of their change. One must be held if more copies than the
   * limit are certainly due, and must not be if no more can be. In between, the count depends on which
   * status entries of members without a copy it still meets, and the controller's answer is taken.
   */
  #massHolds(before: Codes, after: Codes): Set<string> {
    const limit = this.objects.get('shop');
    const held = new Set<string>();
    if (!limit || this.isRetiring) return held;
    const pairs = [...this.objects].flatMap(([name, object]) =>
      [...this.members].map(([member, { copies }]) => {
        const id = `${name} ${member}`;
        const excluding = [object, limit].filter((it) => !this.#selects(it, member));
        const isConfirmed = [object, limit].some((it) => it.confirmed.has(member));
        return {
          id,
          name,
          member,
          byLabels: excluding.some(({ placement }) => ['a', 'b'].includes(placement)),
          byLimit: name !== 'shop' && excluding.includes(limit),
          isContent: name !== 'shop' && limit.recorded.has(member),
          isCertain:
            !object.isDeleted &&
            !isConfirmed &&
            object.recorded.has(member) &&
            copies.get(name)?.isManaged,
          isPossible: before.has(id) || after.has(id),
        };
      }),
    );
    for (const { id, name, member, byLabels, byLimit } of pairs) {
      const isDeletion = name === 'shop' && limit.isDeleted;
      const changes = isDeletion
        ? [pairs.filter((it) => it.isContent)]
        : [
            pairs.filter((it) => byLabels && it.byLabels && it.member === member),
            pairs.filter((it) => byLimit && it.byLimit),
          ];
      const exceeds = (field: 'isCertain' | 'isPossible'): boolean =>
        changes.some((due) => due.filter((it) => it[field]).length > maxRemovals);
      const wasHeld = !isDeletion && before.get(id) === 'MassRemovalHeld';
      const isLarge = name !== this.moved && exceeds('isCertain');
      if (isLarge || wasHeld || (exceeds('isPossible') && after.get(id) === 'MassRemovalHeld'))
        held.add(id);
    }
    return held;
  }

  #sync(name: string, object: ModelObject, memberName: string, isMassHeld: boolean): void {
    const { copies } = this.members.get(memberName)!;
    const limit = this.objects.get('shop');
    const isPlaced = limit && this.#selects(limit, memberName) && this.#selects(object, memberName);
    if (!object.isDeleted && (isPlaced || !object.recorded.has(memberName)))
      object.confirmed.delete(memberName);
    if (!this.isWritable(memberName) || object.isPaused || limit?.isPaused) return;
    if (isPlaced && !object.isDeleted) {
      object.recorded.add(memberName);
      if (name !== 'shop' && !copies.has('shop')) return;
      const serial = copies.get(name)?.serial ?? this.nextSerial();
      copies.set(name, { serial, revision: object.revision, isManaged: true });
      return;
    }
    if (!object.recorded.has(memberName) || (object.isDeleted && object.isOrphaning)) return;
    if (copies.get(name)?.isManaged) {
      const others = name === 'shop' ? [...copies.keys()].filter((it) => it !== 'shop') : [];
      const isConfirmed = object.confirmed.has(memberName);
      if (object.isDeleted) {
        const isOrphan = (it) =>
          it !== 'theirs' &&
          (!copies.get(it)!.isManaged || (this.objects.get(it)?.isOrphaning ?? true));
        if (others.some(isOrphan)) return void object.recorded.delete(memberName);
        const holdsClaim = others.some((it) => it === 'disk' || it === 'theirs');
        const isHeld = name === 'shop' && (holdsClaim || isMassHeld) && !this.isRetiring;
        if (isHeld && !isConfirmed) return;
      } else {
        const isHeld = name === 'disk' || others.length > 0 || isMassHeld;
        if (!limit || (isHeld && !isConfirmed)) return;
      }
      if (others.some((it) => copies.get(it)!.isManaged && this.objects.get(it)?.isPaused)) return;
      if (name === 'shop') copies.clear();
      copies.delete(name);
    }
    object.recorded.delete(memberName);
  }
}
