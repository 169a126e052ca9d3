// Carries a tenant's origin through code that knows nothing of origins.
import { deeper, type Budget } from '../limits.js';
import {
  emptyText,
  isMarked,
  marked,
  originOfResult,
  origins,
  unmarked,
  type Origin,
} from './origin.js';
import { Dict, Int, List, Struct, TenantFloat, unwrapped, type Value } from './value.js';

/** A struct that a tenant's text went into. All that is read from it is marked. */
class MarkedStruct extends Struct {
  readonly type: string;
  readonly fields: ReadonlyMap<string, Value>;
  readonly inner: Struct;

  constructor(inner: Struct, origin: Origin) {
    super(inner.text && marked(inner.text, origin));
    this.type = inner.type;
    this.inner = inner;
    this.fields = new Map([...inner.fields].map(([name, it]) => [name, markValue(it, origin)]));
  }

  override method(name: string): ((args: readonly Value[]) => Value) | undefined {
    return this.inner.method(name);
  }
}

function mapItems(value: List | Dict, change: (item: Value) => Value): Value {
  if (value.isNil) return value;
  if (value instanceof List) return new List(value.items.map(change), value.element);
  return new Dict(
    Array.from(value.entries, ([key, item]) => [change(key) as string, change(item)] as const),
    value.element,
  );
}

/** A copy in which every string, key and number has this origin. */
export function markValue(value: Value, origin: Origin): Value {
  if (typeof value === 'string') return marked(value, origin) || emptyText;
  if (typeof value === 'number') return new TenantFloat(value);
  if (value instanceof Int) return new Int(value.value, value.type, true);
  if (value instanceof Struct) return new MarkedStruct(value, origin);
  if (value instanceof List || value instanceof Dict)
    return mapItems(value, (item) => markValue(item, origin));
  return value;
}

export const isTenantNumber = (value: Value): boolean =>
  value instanceof TenantFloat || (value instanceof Int && value.isTenants);

/** Takes the origins off some values, and notes which they had. */
export class Unmarking {
  hasTenantText = false;
  hasTenantNumber = false;
  #hasAuthorText = false;
  readonly #budget: Budget;

  constructor(budget: Budget) {
    this.#budget = budget;
  }

  /** The origin of whatever is computed from those values. */
  get origin(): Origin {
    if (!this.hasTenantText && !this.hasTenantNumber) return origins.author;
    return this.#hasAuthorText ? origins.blended : origins.tenant;
  }

  of(value: Value, depth = 0): Value {
    if (typeof value === 'string') {
      if (depth > 0) this.#budget.spendBytes(value.length);
      this.hasTenantText ||= isMarked(value);
      this.#hasAuthorText ||= originOfResult(value) === origins.blended;
      return unmarked(value);
    }
    if (value instanceof MarkedStruct) {
      this.hasTenantText = this.#hasAuthorText = true;
      return value.inner;
    }
    this.hasTenantNumber ||= isTenantNumber(value);
    if (!(value instanceof List || value instanceof Dict)) return unwrapped(value);
    return mapItems(value, (item) => {
      this.#budget.spend(1 / 4);
      return this.of(item, deeper(depth));
    });
  }
}

/** Computes from values without origins. If a tenant had a part in any, all of the result is marked. */
export function opaquely(
  args: readonly Value[],
  budget: Budget,
  compute: (plain: Value[]) => Value,
): Value {
  const unmarking = new Unmarking(budget);
  const result = compute(args.map((it) => unmarking.of(it)));
  const { origin } = unmarking;
  return origin === origins.author ? result : markValue(result, origin);
}
