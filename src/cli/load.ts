import { stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { defineOperator, type Operator } from '../runtime/operator.js';
import { codeOf, KubeloopError, messageOf } from '../support/errors.js';
import { bundled } from './bundled/index.js';
import type { Runnable } from './runnable.js';

/** What WHAT names. A module is not loaded until its operator is asked for. */
export async function findRunnable(what: string): Promise<Runnable> {
  const load = bundled.get(what);
  if (load) return (await load()).runnable;
  return {
    flags: {},
    describe: () => loadOperator(what),
    prepare: async (_flags, options) => ({ operator: await loadOperator(what), options }),
  };
}

export async function loadOperator(file: string): Promise<Operator> {
  const path = resolve(file);
  const found = await stat(path).catch(() => undefined);
  if (!found?.isFile()) {
    const others = bundled.size > 0 ? `, or one of ${[...bundled.keys()].join(', ')}` : '';
    throw new KubeloopError(
      `${file} is ${found ? 'not a file' : 'not there'}; give the path of a .js or .ts module${others}`,
    );
  }
  const exported = (await importModule(path).catch((error: unknown) => {
    throw explained(file, error);
  })) as { default?: { default?: unknown } };
  // A CommonJS module that was compiled from an ES module has its default one level down.
  const operator = [exported.default, exported.default?.default].find(looksLikeOperator);
  if (operator) return defineOperator(operator);
  throw new KubeloopError(
    `${file} has no operator as its default export; end it with: export default defineOperator({name, controllers})`,
  );
}

async function importModule(path: string): Promise<unknown> {
  if (!/\.[cm]?tsx?$/.test(path)) return import(pathToFileURL(path).href);
  // Node 20 cannot load TypeScript, and later versions only some of it.
  const { createJiti } = await import('jiti');
  return createJiti(path, { fsCache: false, interopDefault: false }).import(path);
}

function looksLikeOperator(value: unknown): value is Operator {
  return typeof value === 'object' && value !== null && 'controllers' in value;
}

function explained(file: string, error: unknown): Error {
  const [first = '', ...rest] = messageOf(error).split('\n');
  if (codeOf(error)?.endsWith('MODULE_NOT_FOUND')) {
    return new KubeloopError(
      `cannot load ${file}: ${first}; check the import, or install the package`,
    );
  }
  // The message of a parse error goes on with the place; a thrown error has it in its first frame of user code.
  const frames =
    error instanceof Error && !(error instanceof KubeloopError) ? (error.stack ?? '') : '';
  const place = first.startsWith('ParseError') ? rest.join(' ').trim() : placeIn(frames);
  return new KubeloopError(`cannot load ${file}: ${first.trim()}${place ? ` (at ${place})` : ''}`);
}

function placeIn(stack: string): string | undefined {
  const places = [...stack.matchAll(/^\s+at .*?(?:file:\/\/)?(\/[^()]+:\d+):\d+\)?$/gm)].map(
    ([, place]) => place!,
  );
  return places.find((place) => !/node_modules|^\/(modules|process)\//.test(place));
}
