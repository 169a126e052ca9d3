import { stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Jiti } from 'jiti';
import { defineOperator, type Operator } from '../runtime/operator.js';
import { codeOf, KubeloopError, messageOf } from '../support/errors.js';
import { bundled } from './bundled/index.js';
import { declaredFlags, declaredValues } from './operator-flags.js';
import type { Runnable } from './runnable.js';
import { sourceLocationOf } from './stack.js';

/** Told of each file that is compiled before it runs. */
type OnRead = (path: string) => void;

/** Resolves the argument WHAT to a bundled controller or a module. */
export async function findRunnable(what: string): Promise<Runnable> {
  const load = bundled.get(what);
  if (load) return (await load()).runnable;
  const operator = await loadOperator(what);
  return {
    flags: declaredFlags(operator),
    describe: () => operator,
    check: (values) => void declaredValues(operator, values),
    prepare: (values, options) => ({
      operator,
      options: { ...options, flags: declaredValues(operator, values) },
    }),
  };
}

/** The word of a command line that is WHAT. It is needed before the line can be parsed, since WHAT has flags. */
export function whatIn(args: readonly string[]): string | undefined {
  if (!args[0]?.startsWith('-')) return args[0];
  return args.find((arg) => bundled.has(arg) || /^[^-].*\.[cm]?[jt]sx?$/.test(arg));
}

export async function checkModule(file: string): Promise<void> {
  const found = await stat(resolve(file)).catch(() => undefined);
  if (!found?.isFile()) {
    const others = bundled.size > 0 ? `, or one of ${[...bundled.keys()].join(', ')}` : '';
    throw new KubeloopError(
      `${file} is ${found ? 'not a file' : 'not there'}; give the path of a .js or .ts module${others}`,
    );
  }
}

export async function loadOperator(file: string, onRead?: OnRead): Promise<Operator> {
  await checkModule(file);
  const exported = (await importModule(resolve(file), onRead).catch((error: unknown) => {
    throw explained(file, error);
  })) as { default?: { default?: unknown } };
  // A CommonJS module that was compiled from an ES module has its default one level down.
  const operator = [exported.default, exported.default?.default].find(looksLikeOperator);
  if (operator) return defineOperator(operator);
  throw new KubeloopError(
    `${file} has no operator as its default export; end it with: export default defineOperator({name, controllers})`,
  );
}

async function importModule(path: string, onRead?: OnRead): Promise<unknown> {
  // Node 20 cannot load TypeScript, and later versions only some of it.
  if (isTypeScript(path)) return (await createImporter(path, onRead)).import(path);
  try {
    return await import(pathToFileURL(path).href);
  } catch (error) {
    if (!(error instanceof SyntaxError) || sourceLocationOf(error)) throw error;
    // Node does not say which module it could not parse, and jiti does.
    const other = await (await createImporter(path)).import(path).catch((it: unknown) => it);
    throw messageOf(other instanceof Error ? other : '').startsWith('ParseError') ? other : error;
  }
}

export function isTypeScript(path: string): boolean {
  return /\.[cm]?tsx?$/.test(path);
}

/** A TypeScript loader that resolves imports from the module at this path. */
export async function createImporter(path: string, onRead?: OnRead): Promise<Jiti> {
  const { createJiti } = await import('jiti');
  const options = { fsCache: false, interopDefault: false };
  const { transform } = createJiti(path, options).options;
  return createJiti(path, {
    ...options,
    transform(module) {
      if (module.filename) onRead?.(module.filename);
      return transform!(module);
    },
  });
}

function looksLikeOperator(value: unknown): value is Operator {
  return typeof value === 'object' && value !== null && 'controllers' in value;
}

function explained(file: string, error: unknown): Error {
  const [first = '', ...rest] = messageOf(error).split('\n');
  // A parse error has its location in the rest of its message; a thrown error has it in its stack.
  const location = first.startsWith('ParseError') ? rest.join(' ').trim() : sourceLocationOf(error);
  const isMissing = codeOf(error)?.endsWith('MODULE_NOT_FOUND');
  const fix = isMissing ? '; check the import, or install the package' : '';
  return new KubeloopError(
    `cannot load ${file}: ${first.trim()}${location ? ` (at ${location})` : ''}${fix}`,
    { cause: error },
  );
}
