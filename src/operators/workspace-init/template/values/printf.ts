import { checkSize, joinBounded, type Budget } from '../limits.js';
import { runesOf, toBytes, toText, type Bytes } from './bytes.js';
import { format, show } from './format.js';
import { Int, isNothing, typeOf, type Value } from './value.js';

const maxWidth = 1_000_000;

/** Go's `Sprint`: a space goes between two operands if neither is a string. */
export function sprint(args: readonly Value[]): Bytes {
  return joinBounded(args.entries(), '', ([at, arg]) => {
    const spaced = at > 0 && typeof arg !== 'string' && typeof args[at - 1] !== 'string';
    return (spaced ? ' ' : '') + show(arg);
  });
}

/** Go's `Sprintf`, which reports mistakes in its output. */
export function sprintf(pattern: Bytes, args: readonly Value[], budget: Budget): Bytes {
  return new Printer(pattern, args, budget).print();
}

class Printer {
  readonly #pattern: Bytes;
  readonly #args: readonly Value[];
  readonly #budget: Budget;
  #output = '';
  #at = 0;
  #nextArg = 0;
  #indexed = false;
  #badIndex = false;

  constructor(pattern: Bytes, args: readonly Value[], budget: Budget) {
    this.#budget = budget;
    this.#pattern = pattern;
    this.#args = args;
  }

  print(): Bytes {
    this.#write(this.#take(/[^%]*/y));
    while (this.#take(/%/y)) {
      this.#directive();
      this.#write(this.#take(/[^%]*/y));
    }
    if (!this.#indexed && this.#nextArg < this.#args.length) {
      const typed = (arg: Value) => (isNothing(arg) ? '<nil>' : `${typeOf(arg)}=${show(arg)}`);
      this.#write(`%!(EXTRA ${joinBounded(this.#args.slice(this.#nextArg), ', ', typed)})`);
    }
    return this.#output;
  }

  #directive(): void {
    this.#badIndex = false;
    let flags = this.#take(/[-+# 0]*/y);
    let afterIndex = this.#index();
    let width: number | undefined;
    if (this.#take(/\*/y)) {
      width = this.#numberArgument();
      if (width === undefined) this.#write('%!(BADWIDTH)');
      else if (width < 0) [width, flags] = [-width, `${flags}-`];
      afterIndex = false;
    } else {
      width = this.#number();
      if (afterIndex && width !== undefined) this.#badIndex = true;
    }
    let precision: number | undefined;
    if (this.#take(/\.(?!$)/y)) {
      if (afterIndex) this.#badIndex = true;
      afterIndex = this.#index();
      if (this.#take(/\*/y)) {
        precision = this.#numberArgument();
        if (precision !== undefined && precision < 0) precision = undefined;
        if (precision === undefined) this.#write('%!(BADPREC)');
        afterIndex = false;
      } else precision = this.#number() ?? 0;
    }
    if (!afterIndex) this.#index();

    const [rune] = runesOf(this.#pattern.slice(this.#at, this.#at + 4));
    if (rune === undefined) return this.#write('%!(NOVERB)');
    this.#at += rune.length;
    const verb = toBytes(toText(rune));
    if (verb === '%') this.#write('%');
    else if (this.#badIndex) this.#write(`%!${verb}(BADINDEX)`);
    else if (this.#nextArg >= this.#args.length) this.#write(`%!${verb}(MISSING)`);
    else {
      const arg = this.#args[this.#nextArg++];
      // A precision can cut any amount of work down to no output.
      if (precision !== undefined) this.#budget.spendBytes(show(arg).length);
      this.#budget.checkTime();
      this.#write(format(arg, { verb, flags, width, precision }));
    }
  }

  /** Reads `[n]`, which chooses the next argument. */
  #index(): boolean {
    const text = this.#take(/\[(?:[^\]]{0,64}\])?/y);
    if (!text) return false;
    this.#indexed = true;
    const position = Number(/^\[(\d+)\]$/.exec(text)?.[1]);
    if (position >= 1 && position <= this.#args.length) this.#nextArg = position - 1;
    else this.#badIndex = true;
    return !Number.isNaN(position);
  }

  #number(): number | undefined {
    const digits = this.#take(/\d*/y);
    checkSize(Number(digits));
    return digits ? Number(digits) : undefined;
  }

  #numberArgument(): number | undefined {
    if (this.#nextArg >= this.#args.length) return undefined;
    const arg = this.#args[this.#nextArg++];
    const number = arg instanceof Int ? Number(arg.value) : NaN;
    return Math.abs(number) <= maxWidth ? number : undefined;
  }

  #take(pattern: RegExp): string {
    pattern.lastIndex = this.#at;
    const text = pattern.exec(this.#pattern)?.[0] ?? '';
    this.#at += text.length;
    return text;
  }

  #write(text: Bytes): void {
    this.#output += text;
    checkSize(this.#output.length);
  }
}
