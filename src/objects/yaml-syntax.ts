// Drives the `yaml` library, so that it reads the syntax as kubectl does, in bounded memory.
import {
  Composer,
  CST,
  Lexer,
  Parser,
  Schema,
  type Document,
  type ErrorCode,
  type ParsedNode,
  type ScalarTag,
  type YAMLSeq,
} from 'yaml';
import type { Located } from './json-stream.js';
import {
  causes,
  maxDepth,
  maxInlineLength,
  maxTokens,
  maxValues,
  offsetPast,
  valueMark,
  type Refuse,
} from './yaml-limits.js';
import { ValueReader, type ScalarListener } from './yaml-values.js';

// The library's own messages quote the file, which may hold secrets.
const syntaxFaults: Partial<Record<ErrorCode, string>> = {
  BAD_DQ_ESCAPE: 'a backslash escape is unknown; use single quotes or double the backslash',
  BAD_INDENT: 'the indentation is wrong, or a bracket is not closed',
  BAD_SCALAR_START: 'a value starts with a reserved character; put it in quotes',
  BLOCK_AS_IMPLICIT_KEY: 'the indentation is wrong, or a value with ": " needs quotes',
  BLOCK_IN_FLOW: 'a bracket is not closed, or a comma is missing',
  KEY_OVER_1024_CHARS: 'a key is longer than 1024 characters',
  MISSING_CHAR: 'a quote, bracket, colon, comma, dash or space is missing',
  MULTILINE_IMPLICIT_KEY: 'a colon is missing, or the indentation is wrong',
  TAB_AS_INDENT: 'it is indented with a tab; use spaces',
};

/** The fix for something that copying from a web page left in the text, if there is one. */
function pastingFault(text: string, offset: number): string | undefined {
  const [line = ''] = text.slice(text.lastIndexOf('\n', offset) + 1).split('\n', 1);
  // The parser may fail only some lines after the opening fence.
  if (/^```/m.test(text.slice(0, offset + 3))) return 'remove the Markdown fence';
  return line.includes('\u00a0') ? 'replace its non-breaking spaces with plain ones' : undefined;
}

export function readYaml(text: string, refuse: Refuse, onScalar?: ScalarListener): Located[] {
  // kubectl takes U+0085, U+2028 and U+2029 for line breaks, and YAML 1.2 for text.
  const control = text.search(/(?![\n\t])[\p{Cc}\u2028\u2029]/u);
  if (control >= 0) {
    refuse(
      control,
      'it holds a control character or line separator; remove it, or escape it in double quotes',
    );
  }
  const excess = offsetPast(maxValues, valueMark, text);
  if (excess !== undefined) refuse(excess, causes.values);
  const contentsOf = ({ errors, contents }: Document.Parsed): ParsedNode | null => {
    for (const { pos, code } of errors) {
      refuse(
        pos[0],
        `not valid YAML: ${pastingFault(text, pos[0]) ?? syntaxFaults[code] ?? 'unexpected text'}`,
      );
    }
    return contents;
  };
  const reader = new ValueReader(refuse, onScalar);
  const readEarly = (value: CST.BlockSequence, depth: number): void => {
    const document: CST.Document = { type: 'document', offset: value.offset, start: [], value };
    for (const each of firstErrorComposer().compose([document]))
      reader.firstItems(contentsOf(each) as YAMLSeq.Parsed, depth);
  };
  const documents: Located[] = [];
  const tokens = tokensOf(text, refuse, readEarly);
  for (const document of firstErrorComposer().compose(tokens, true, text.length)) {
    const contents = contentsOf(document);
    const value = reader.document(contents);
    if (value !== null) documents.push({ value, offset: contents!.range[0] });
  }
  return documents;
}

/** The nodes of each document, for a text that {@link readYaml} accepts. */
export function composeYaml(text: string, refuse: Refuse): Document.Parsed[] {
  return [...firstErrorComposer().compose(tokensOf(text, refuse), true, text.length)];
}

/**
 * The syntax tree, refused before it exhausts the stack or the heap. A `List` can be far larger
 * than any object, so the finished items of an outermost list go to `readEarly` and leave the tree.
 */
function* tokensOf(
  text: string,
  refuse: Refuse,
  readEarly?: (items: CST.BlockSequence, depth: number) => void,
): Generator<CST.Token> {
  const parser = new Parser();
  /** The tokens in the tree. */
  let held = 0;
  let list: { readonly token: CST.Token; readonly heldBefore: number } | undefined;
  /** After an anchor, an alias or a directive, what an item means may depend on the rest. */
  let isSelfContained = true;
  let isScalar = false;
  for (const lexeme of lenientLexer(text).lex(text)) {
    if (lexeme !== CST.SCALAR) held += linesOf(lexeme, maxTokens);
    if (held > maxTokens) refuse(parser.offset, causes.tokens);
    if (lexeme.length > maxInlineLength && parser.stack.at(-1)?.type !== 'block-scalar')
      refuse(parser.offset, causes.inline);
    const type = isScalar ? 'scalar' : CST.tokenType(lexeme);
    isScalar = lexeme === CST.SCALAR;
    for (const token of parser.next(lexeme)) {
      if (token.type === 'error') {
        refuse(
          token.offset,
          `not valid YAML: ${pastingFault(text, token.offset) ?? 'unexpected text'}`,
        );
      }
      if (token.type === 'document') [held, isSelfContained] = [0, true];
      yield token;
    }
    if (type === 'anchor' || type === 'alias' || type === 'directive-line') isSelfContained = false;
    // Beside the open collections, the stack holds the document and the current scalar.
    const { length } = parser.stack;
    if (length > maxDepth + 2) refuse(parser.offset, causes.depth);
    const top = parser.stack.at(-1);
    const isOutermost = length === 2 || (length === 3 && parser.stack[1]!.type === 'block-map');
    if (type !== 'seq-item-ind' || top?.type !== 'block-seq' || !isOutermost) continue;
    if (list?.token !== top) list = { token: top, heldBefore: held };
    else if (readEarly && isSelfContained && held - list.heldBefore > tokensPerBatch) {
      readEarly({ ...top, items: top.items.splice(0, top.items.length - 1) }, length - 2);
      held = list.heldBefore;
    }
  }
  yield* parser.end();
}

const tokensPerBatch = 1000;

/** Each line of a long value costs the library as much as a token. It stops counting at `limit`. */
function linesOf(lexeme: string, limit: number): number {
  let lines = 1;
  for (let at = 0; lines <= limit && (at = lexeme.indexOf('\n', at + 1)) > 0;) lines++;
  return lines;
}

type Step = (this: LexerInside) => Generator<string, unknown>;

interface LexerInside extends Record<
  'parseQuotedScalar' | 'parseFlowCollection' | 'parsePlainScalar',
  Step
> {
  readonly buffer: string;
  readonly flowLevel: number;
  pos: number;
  indentNext: number;
}

/**
 * kubectl ignores indentation inside quotes and brackets, and published manifests rely on it. It
 * also keeps a colon that ends a plain value inside brackets, as in `[2001:db8::]`. The library has
 * no options for these, so three of its private steps are wrapped.
 */
function lenientLexer(text: string): Lexer {
  const steps = ['parseQuotedScalar', 'parseFlowCollection'] as const;
  const lexer = new Lexer();
  const inside = lexer as unknown as LexerInside;
  for (const name of steps) {
    const step = inside[name];
    inside[name] = function* () {
      const expected = inside.indentNext;
      inside.indentNext = 0;
      const next = yield* step.call(inside);
      inside.indentNext = expected;
      return next;
    };
  }
  // The third wrapper slows down every plain value, and few files need it.
  if (!/:[,\]}]/.test(text)) return lexer;
  const plain = inside.parsePlainScalar;
  inside.parsePlainScalar = () =>
    inside.flowLevel > 0 ? withFinalColon(inside, plain) : plain.call(inside);
  return lexer;
}

function* withFinalColon(lexer: LexerInside, readPlain: Step): Generator<string, unknown> {
  const [marker, text = ''] = [...readPlain.call(lexer)];
  const colon = /[ \t]*:(?=[,\]}])/y;
  const start = lexer.pos;
  colon.lastIndex = start;
  if (colon.test(lexer.buffer)) lexer.pos = colon.lastIndex;
  const value = text + lexer.buffer.slice(start, lexer.pos);
  yield marker!;
  yield value;
  return 'flow';
}

/** The library's failsafe schema, except that each text is made flat as soon as it is read. */
function flatSchema(): Schema {
  const string: ScalarTag = {
    tag: 'tag:yaml.org,2002:str',
    default: true,
    // A search makes V8 join a text that was built by appending, which frees its pieces.
    resolve: (text) => (text.indexOf('\0', text.length - 1), text),
  };
  const own = { tags: { value: [string] }, [Symbol.for('yaml.scalar')]: { value: string } };
  return Object.create(new Schema({ schema: 'failsafe', resolveKnownTags: false }), own) as Schema;
}

const schema = flatSchema();

/** Records only the first fault, as each costs a stack trace and a bad file may have millions. */
function firstErrorComposer(): Composer {
  const composer = new Composer({ schema: schema as never, uniqueKeys: false });
  const inside = composer as unknown as {
    onError: (at: unknown, code: ErrorCode, message: string, warning?: boolean) => void;
  };
  const record = inside.onError;
  let failed = false;
  inside.onError = (at, code, message, warning) => {
    // kubectl needs no space before a comment that follows a quote or a bracket.
    if (failed || warning || message.startsWith('Comments must be separated')) return;
    failed = true;
    record(at, code, message);
  };
  return composer;
}
