import { fail, Fault } from '../fault.js';
import { maxDepth } from '../limits.js';
import { toBytes, toText, type Bytes } from '../values/bytes.js';
import { Variables } from '../variables.js';
import { tokenize, type Token } from './lexer.js';
import { characterLiteral, numberLiteral, stringLiteral } from './literals.js';
import type { Block, Command, Control, Node, Pipeline, Program, Term } from './tree.js';

const keywords = new Set('block break continue define else end if range template with'.split(' '));

/** `checkFunction` throws for a name that is no function. */
export function parse(source: string, checkFunction: (name: string) => void): Program {
  const parser = new Parser(tokenize(source), checkFunction);
  try {
    return parser.program();
  } catch (error) {
    if (error instanceof Fault) error.line ??= parser.line;
    throw error;
  }
}

const isLiteral = ({ type }: Term): boolean => ['number', 'constant', 'nil', 'dot'].includes(type);

const isBlank = (block: Block): boolean =>
  block.every((node) => node.type === 'text' && toText(node.text).trim() === '');

function describe({ type, text }: Token): string {
  return ['string', 'character', 'number'].includes(type) ? type : `"${text}"`;
}

class Parser {
  readonly #tokens: readonly Token[];
  readonly #checkFunction: (name: string) => void;
  readonly #definitions = new Map<Bytes, Block>();
  #at = 0;
  #depth = 0;
  #loops = 0;
  #variables = new Variables(true);

  constructor(tokens: readonly Token[], checkFunction: (name: string) => void) {
    this.#tokens = tokens;
    this.#checkFunction = checkFunction;
  }

  get line(): number {
    return this.#peek(this.#at > 0 ? -1 : 0).line;
  }

  program(): Program {
    const main = this.#block();
    if (this.#peek().type !== 'eof') {
      fail(`{{ ${this.#peek(1).text} }} belongs to no block`, this.#peek().line);
    }
    return { main, definitions: this.#definitions };
  }

  /** The nodes up to an `else`, an `end` or the end of the text. */
  #block(): Block {
    const nodes: Node[] = [];
    while (this.#peek().type !== 'eof' && !this.#opens('end') && !this.#opens('else')) {
      const { type, text, line } = this.#next();
      if (type === 'text') nodes.push({ type, text: toBytes(text), line });
      else if (this.#depth === 0 && this.#accept('define')) this.#define(this.#name(), line);
      else nodes.push(this.#action(line));
    }
    return nodes;
  }

  #action(line: number): Node {
    for (const type of ['if', 'with', 'range'] as const) {
      if (this.#accept(type)) return { ...this.#control(type, line), line };
    }
    for (const type of ['break', 'continue'] as const) {
      if (!this.#accept(type)) continue;
      if (this.#loops === 0) fail(`{{ ${type} }} is outside a range`);
      this.#expect('}}');
      return { type, line };
    }
    if (this.#accept('block')) {
      const name = this.#name();
      const pipeline = this.#pipeline('}}');
      this.#define(name, line);
      return { type: 'template', name, pipeline, line };
    }
    const name = this.#accept('template') ? this.#name() : undefined;
    if (name !== undefined && this.#accept('}}')) {
      return { type: 'template', name, pipeline: undefined, line };
    }
    const pipeline = this.#pipeline('}}');
    this.#expect('}}');
    if (name === undefined) return { type: 'action', pipeline, line };
    return { type: 'template', name, pipeline, line };
  }

  #control(type: Control['type'], line: number): Control {
    return this.#nested(() =>
      this.#variables.inBlock(() => {
        const pipeline = this.#pipeline('}}', type === 'range' ? 2 : 1);
        this.#expect('}}');
        if (type === 'range') this.#loops++;
        const body = this.#block();
        if (type === 'range') this.#loops--;
        let otherwise: Block = [];
        if (this.#opens('else')) {
          this.#at += 2;
          if (type !== 'range' && this.#accept(type)) {
            otherwise = [{ line: this.line, ...this.#control(type, line) }];
            return { type, pipeline, body, otherwise };
          }
          this.#expect('}}');
          otherwise = this.#block();
        }
        this.#end(type, line);
        return { type, pipeline, body, otherwise };
      }),
    );
  }

  #define(name: Bytes, line: number): void {
    this.#expect('}}');
    const outer = [this.#variables, this.#loops] as const;
    [this.#variables, this.#loops] = [new Variables(true), 0];
    const body = this.#nested(() => this.#block());
    [this.#variables, this.#loops] = outer;
    this.#end('define', line);
    const earlier = this.#definitions.get(name);
    if (!earlier || isBlank(earlier)) this.#definitions.set(name, body);
    else if (!isBlank(body)) fail(`template "${toText(name)}" is defined twice`, line);
  }

  #end(opener: string, line: number): void {
    if (this.#opens('else')) fail(`unexpected {{ else }} in {{ ${opener} }}`, this.#peek().line);
    if (!this.#opens('end')) fail(`{{ ${opener} }} has no {{ end }}`, line);
    this.#at += 2;
    this.#expect('}}');
  }

  #name(): Bytes {
    const { type, text } = this.#next();
    return type === 'string' ? stringLiteral(text) : fail('a template name must be in quotes');
  }

  /** Reads up to `closer`, and leaves it. */
  #pipeline(closer: string, maxVariables = 1): Pipeline {
    const variables: string[] = [];
    let assigns = false;
    if (this.#peek().type === 'variable' && [':=', '=', ','].some((text) => this.#is(text, 1))) {
      do {
        if (this.#peek().type !== 'variable') this.#unexpected();
        variables.push(this.#next().text);
      } while (this.#accept(','));
      if (variables.length > maxVariables) fail('too many variables are declared');
      assigns = this.#accept('=');
      if (!assigns) this.#expect(':=');
      for (const name of variables) this.#variables.declare(name, true);
    }
    if (this.#is(closer)) fail('a value is missing');
    const commands: Command[] = [];
    do {
      const command = this.#command();
      if (commands.length > 0 && isLiteral(command.head)) fail('a function must follow |');
      commands.push(command);
    } while (this.#accept('|') && !this.#is(closer));
    return { variables, assigns, commands };
  }

  #command(): Command {
    const { line } = this.#peek();
    const head = this.#operand();
    const args: Term[] = [];
    while (!this.#is('|') && !this.#is(')') && !this.#is('}}')) {
      if (!this.#peek().spaced) this.#unexpected();
      args.push(this.#operand());
    }
    return { head, args, line };
  }

  #operand(): Term {
    const names: string[] = [];
    const atField = () => this.#peek().type === 'field' && this.#peek().text !== '.';
    if (atField()) names.push(this.#next().text.slice(1));
    const term: Term = names.length > 0 ? { type: 'dot' } : this.#term();
    if (names.length === 0 && isLiteral(term)) return term;
    while (atField() && !this.#peek().spaced) names.push(this.#next().text.slice(1));
    return names.length > 0 ? { type: 'fields', of: term, names } : term;
  }

  #term(): Term {
    if (this.#accept('(')) {
      const pipeline = this.#nested(() => this.#pipeline(')'));
      if (!this.#accept(')')) fail('a parenthesis is not closed');
      return { type: 'group', pipeline };
    }
    const { type, text } = this.#peek();
    if (type === 'symbol' || type === 'close' || keywords.has(text)) this.#unexpected();
    this.#at++;
    if (type === 'field') return { type: 'dot' };
    if (type === 'number') return numberLiteral(text);
    if (type === 'character') return characterLiteral(text);
    if (type === 'string') return { type: 'constant', value: stringLiteral(text) };
    if (type === 'variable') {
      if (!this.#variables.find(text)) fail(`variable ${text} is not defined`);
      return { type, name: text };
    }
    if (text === 'nil') return { type: 'nil' };
    if (text === 'true' || text === 'false') return { type: 'constant', value: text === 'true' };
    this.#checkFunction(text);
    return { type: 'function', name: text };
  }

  #nested<T>(read: () => T): T {
    if (++this.#depth > maxDepth) fail(`the template is nested more than ${maxDepth} deep`);
    const result = read();
    this.#depth--;
    return result;
  }

  #peek(ahead = 0): Token {
    return this.#tokens[this.#at + ahead] ?? this.#tokens.at(-1)!;
  }

  #next(): Token {
    this.#at++;
    return this.#peek(-1);
  }

  #is(text: string, ahead = 0): boolean {
    return this.#peek(ahead).text === text;
  }

  #opens(keyword: string): boolean {
    return this.#peek().type === 'open' && this.#is(keyword, 1);
  }

  #accept(text: string): boolean {
    const found = this.#is(text);
    if (found) this.#at++;
    return found;
  }

  #expect(text: string): void {
    if (!this.#accept(text)) this.#unexpected();
  }

  #unexpected(): never {
    return fail(`unexpected ${describe(this.#peek())}`, this.#peek().line);
  }
}
