import type { Bytes } from '../values/bytes.js';

/** A number in the source. Like a Go constant, it takes the type that its use asks for. */
export interface NumberLiteral {
  readonly type: 'number';
  readonly integer: bigint | undefined;
  readonly float: number;
  readonly writtenAsFloat: boolean;
}

export type Term =
  | NumberLiteral
  | { readonly type: 'constant'; readonly value: Bytes | boolean }
  | { readonly type: 'nil' | 'dot' }
  | { readonly type: 'variable' | 'function'; readonly name: string }
  | { readonly type: 'group'; readonly pipeline: Pipeline }
  | { readonly type: 'fields'; readonly of: Term; readonly names: readonly string[] };

export interface Command {
  readonly head: Term;
  readonly args: readonly Term[];
  readonly line: number;
}

export interface Pipeline {
  readonly variables: readonly string[];
  /** `=` in place of `:=`. */
  readonly assigns: boolean;
  readonly commands: readonly Command[];
}

export interface Control {
  readonly type: 'if' | 'with' | 'range';
  readonly pipeline: Pipeline;
  readonly body: Block;
  readonly otherwise: Block;
}

export type Node = { readonly line: number } & (
  | Control
  | { readonly type: 'text'; readonly text: Bytes }
  | { readonly type: 'action'; readonly pipeline: Pipeline }
  | { readonly type: 'template'; readonly name: Bytes; readonly pipeline: Pipeline | undefined }
  | { readonly type: 'break' | 'continue' }
);

export type Block = readonly Node[];

export interface Program {
  readonly main: Block;
  readonly definitions: ReadonlyMap<Bytes, Block>;
}
