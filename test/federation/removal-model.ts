// What the manual promises of removals, as a model with no I/O. It has one namespace, whose
// FederatedNamespace is the object `shop`. Every copy has a serial number, so that one which was
// deleted and made again can be told from one that stayed.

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
  #serial = 0;

  nextSerial(): number {
    return this.#serial++;
  }

  unjoin(member: string): void {
    Object.assign(this.members.get(member)!, { isJoined: false, isPaused: false, isUp: true });
    for (const object of this.objects.values()) object.recorded.delete(member);
  }

  /** Does what the controller should. Three passes carry every effect to its end. */
  converge(): void {
    for (let pass = 0; pass < 3; pass++) {
      for (const [name, object] of this.objects) {
        for (const member of this.members.keys()) this.#sync(name, object, member);
        if (object.isDeleted && (object.isOrphaning || object.recorded.size === 0))
          this.objects.delete(name);
      }
      for (const member of this.members.values()) {
        if (!this.#isWritable(member)) continue;
        for (const [name, copy] of member.copies) copy.isManaged &&= this.objects.has(name);
      }
    }
  }

  #isWritable({ isJoined, isUp, isPaused }: ModelMember): boolean {
    return isJoined && isUp && !isPaused && !this.isPaused;
  }

  #sync(name: string, object: ModelObject, memberName: string): void {
    const member = this.members.get(memberName)!;
    const { copies } = member;
    const limit = this.objects.get('shop');
    const selects = ({ placement }) => ['all', memberName, member.zone].includes(placement);
    const isPlaced = limit && selects(limit) && selects(object);
    if (isPlaced || !object.recorded.has(memberName)) object.confirmed.delete(memberName);
    if (!this.#isWritable(member) || object.isPaused || limit?.isPaused) return;
    if (isPlaced && !object.isDeleted) {
      object.recorded.add(memberName);
      const serial = copies.get(name)?.serial ?? this.nextSerial();
      copies.set(name, { serial, revision: object.revision, isManaged: true });
      return;
    }
    if (!object.recorded.has(memberName) || (object.isDeleted && object.isOrphaning)) return;
    if (copies.get(name)?.isManaged) {
      const others = [...copies.keys()].filter((it) => it !== 'shop');
      if (object.isDeleted) {
        const isOrphan = (it) =>
          it !== 'theirs' &&
          (!copies.get(it)!.isManaged || (this.objects.get(it)?.isOrphaning ?? true));
        if (name === 'shop' && others.some(isOrphan))
          return void object.recorded.delete(memberName);
      } else {
        const needsConfirmation = name === 'disk' || (name === 'shop' && others.length > 0);
        if (!limit || (needsConfirmation && !object.confirmed.has(memberName))) return;
      }
      if (name === 'shop') copies.clear();
      copies.delete(name);
    }
    object.recorded.delete(memberName);
  }
}
