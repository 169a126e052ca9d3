/** Variables in nested blocks: a declaration hides earlier ones of its name until its block ends. */
export class Variables<T> {
  readonly #declared: string[] = [];
  readonly #byName = new Map<string, { value: T }[]>();

  constructor(root: T) {
    this.declare('$', root);
  }

  declare(name: string, value: T): void {
    this.#declared.push(name);
    const slots = this.#byName.get(name);
    if (slots) slots.push({ value });
    else this.#byName.set(name, [{ value }]);
  }

  find(name: string): { value: T } | undefined {
    return this.#byName.get(name)?.at(-1);
  }

  inBlock<Result>(block: () => Result): Result {
    const outer = this.#declared.length;
    const result = block();
    for (const name of this.#declared.splice(outer)) this.#byName.get(name)?.pop();
    return result;
  }
}
