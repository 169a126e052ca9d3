import { fail, Fault } from './fault.js';
import { call } from './functions/call.js';
import { Budget, checkSize, maxDepth } from './limits.js';
import type { Block, Command, Control, Node, Pipeline, Program, Term } from './syntax/tree.js';
import { toBytes, toText, type Bytes } from './values/bytes.js';
import { show } from './values/format.js';
import { unmarked } from './values/origin.js';
import { opaquely } from './values/taint.js';
import { Dict, Int, isNothing, isTrue, List, Struct, typeOf, type Value } from './values/value.js';
import { Variables } from './variables.js';

type Jump = 'break' | 'continue' | undefined;

/** With `isGuarded`, the root is marked as a tenant's, and the output keeps the origins of its bytes. */
export function execute(program: Program, root: Value, isGuarded: boolean): Bytes {
  const machine = new Interpreter(program, root, isGuarded);
  try {
    machine.run(program.main, root);
    return machine.output;
  } catch (error) {
    if (error instanceof Fault) error.line ??= machine.line;
    throw error;
  }
}

class Interpreter {
  output = '';
  line = 1;
  readonly #program: Program;
  readonly #budget = new Budget();
  readonly #isGuarded: boolean;
  #variables: Variables<Value>;
  #depth = 0;

  constructor(program: Program, root: Value, isGuarded: boolean) {
    this.#program = program;
    this.#isGuarded = isGuarded;
    this.#variables = new Variables(root);
  }

  run(block: Block, dot: Value): Jump {
    this.#enter();
    let jump: Jump;
    for (const node of block) {
      this.line = node.line;
      this.#budget.spend(1);
      if ((jump = this.#node(node, dot))) break;
    }
    this.#depth--;
    return jump;
  }

  #node(node: Node, dot: Value): Jump {
    switch (node.type) {
      case 'text':
        return this.#write(node.text);
      case 'action': {
        const value = this.#pipeline(node.pipeline, dot);
        if (node.pipeline.variables.length > 0) return undefined;
        return this.#write(isNothing(value) ? '<no value>' : show(value));
      }
      case 'if':
      case 'with':
        return this.#variables.inBlock(() => {
          const value = this.#pipeline(node.pipeline, dot);
          if (!isTrue(value)) return this.run(node.otherwise, dot);
          return this.run(node.body, node.type === 'with' ? value : dot);
        });
      case 'range':
        return this.#variables.inBlock(() => this.#range(node, dot));
      case 'template':
        return this.#template(node.name, node.pipeline && this.#pipeline(node.pipeline, dot));
      case 'break':
      case 'continue':
        return node.type;
    }
  }

  #range({ pipeline, body, otherwise }: Control, dot: Value): Jump {
    const collection = this.#pipeline(pipeline, dot);
    if (collection instanceof Int && pipeline.variables.length > 1) {
      fail('a range over an integer takes one variable');
    }
    if (collection instanceof Dict) this.#budget.spend(collection.entries.size);
    const [element, key] = pipeline.variables.map((name) => this.#variable(name)).reverse();
    let empty = true;
    for (const entry of entriesOf(collection)) {
      empty = false;
      this.#budget.spend(1);
      if (key) key.value = entry[0];
      if (element) element.value = entry[1];
      if (this.#variables.inBlock(() => this.run(body, entry[1])) === 'break') break;
    }
    // In Go, a `break` in the `else` part ends this range, and not the one around it.
    return empty && this.run(otherwise, dot) === 'continue' ? 'continue' : undefined;
  }

  #template(name: Bytes, dot: Value): undefined {
    const body = this.#program.definitions.get(name);
    if (!body) return fail(`template "${toText(name)}" is not defined`);
    const outer = this.#variables;
    this.#variables = new Variables(dot);
    this.run(body, dot);
    this.#variables = outer;
  }

  readonly #include = (name: Bytes, dot: Value): Bytes => {
    const { output: outer, line } = this;
    this.output = '';
    this.#template(unmarked(name), dot);
    const { output } = this;
    this.#budget.spendBytes(output.length);
    [this.output, this.line] = [outer, line];
    return output;
  };

  #pipeline({ commands, variables, assigns }: Pipeline, dot: Value): Value {
    this.#enter();
    let piped: Value[] = [];
    for (const command of commands) piped = [this.#command(command, dot, piped) ?? undefined];
    const [value] = piped;
    for (const name of variables) {
      if (assigns) this.#variable(name).value = value;
      else this.#variables.declare(name, value);
    }
    this.#depth--;
    return value;
  }

  /** `piped` holds the result of the command before, if there is one. */
  #command({ head, args, line }: Command, dot: Value, piped: readonly Value[]): Value {
    this.line = line;
    if (head.type === 'nil') fail('nil is not a command');
    if (head.type !== 'function' && head.type !== 'fields' && args.length + piped.length > 0) {
      fail('arguments are given to something that is not a function');
    }
    return this.#term(head, dot, args, piped);
  }

  #term(term: Term, dot: Value, args: readonly Term[] = [], piped: readonly Value[] = []): Value {
    this.#budget.spend(1);
    const evaluate = (arg: Term): Value => {
      const { line } = this;
      const value = this.#term(arg, dot);
      this.line = line;
      return value;
    };
    switch (term.type) {
      case 'nil':
        return undefined;
      case 'dot':
        return dot;
      case 'constant':
        return term.value;
      case 'number':
        return term.writtenAsFloat ? term.float : new Int(term.integer!);
      case 'variable':
        return this.#variable(term.name).value;
      case 'group':
        return this.#pipeline(term.pipeline, dot);
      case 'function':
        return call(term.name, {
          args,
          piped,
          evaluate,
          budget: this.#budget,
          isGuarded: this.#isGuarded,
          include: this.#include,
        });
      case 'fields':
        this.#budget.spend(term.names.length - 1);
        return term.names.reduce((value, name, at) => {
          const last = at === term.names.length - 1;
          const given = (): Value[] => (last ? [...args.map(evaluate), ...piped] : []);
          const method = value instanceof Struct && value.method(name);
          if (!method) return memberOf(value, name, given);
          if (!this.#isGuarded) return method(given());
          return opaquely([value, ...given()], this.#budget, ([, ...plain]) => method(plain));
        }, evaluate(term.of));
    }
  }

  #variable(name: string): { value: Value } {
    return this.#variables.find(name) ?? fail(`variable ${name} is not defined`);
  }

  #enter(): void {
    if (++this.#depth <= maxDepth) return;
    fail(`the template is nested more than ${maxDepth} deep; look for an endless recursion`);
  }

  #write(text: Bytes): undefined {
    this.output += text;
    checkSize(this.output.length, 'the output');
  }
}

function* entriesOf(collection: Value): Iterable<readonly [Value, Value]> {
  if (collection instanceof Dict) yield* collection.sorted();
  else if (collection instanceof List) {
    for (const [at, item] of collection.items.entries()) yield [new Int(at), item];
  } else if (collection instanceof Int) {
    for (let at = 0n; at < collection.value; at++)
      yield [null, new Int(at, collection.type, collection.isTenants)];
  } else if (!isNothing(collection)) fail(`cannot range over a ${typeOf(collection)}`);
}

function memberOf(value: Value, name: string, args: () => Value[]): Value {
  if (value === undefined) return undefined;
  if (args().length > 0) fail(`.${name} is not a function, but is given arguments`);
  if (value instanceof Dict) return value.entries.get(toBytes(name));
  if (!(value instanceof Struct)) {
    return fail(`cannot read .${name} of ${value === null ? 'nil' : `a ${typeOf(value)}`}`);
  }
  if (value.fields.has(name)) return value.fields.get(name);
  return fail(`there is no field .${name}; there are .${[...value.fields.keys()].join(', .')}`);
}
