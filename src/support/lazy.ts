/**
 * Gives a function that adds a property whose value is asked for at each read. All objects share
 * one getter: V8 keeps a getter made for one object, and all that it can reach, until a full collection.
 */
export function lazyProperty<Name extends string, Value>(
  name: Name,
): <T extends object>(object: T, read: () => Value) => T & Readonly<Record<Name, Value>> {
  const reader = Symbol(name);
  const descriptor = {
    enumerable: true,
    get(this: { [reader]: () => Value }): Value {
      return this[reader]();
    },
  };
  return (object, read) => {
    (object as { [reader]?: () => Value })[reader] = read;
    return Object.defineProperty(object, name, descriptor) as never;
  };
}
