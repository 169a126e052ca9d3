import { KubeloopError } from '../../support/errors.js';

const enable = '--enable-admission-plugins';
const disable = '--disable-admission-plugins';
const listFlags = new Set(['--feature-gates', '--runtime-config', enable, disable]);

/**
 * A program's arguments. A given flag replaces the default of its name, except that the lists of
 * feature gates, API versions and admission plugins are merged by entry.
 */
export function mergeFlags(
  defaults: readonly string[],
  given: readonly string[],
  reserved: readonly string[] = [],
): string[] {
  const names = new Set(parseFlags(given).map(({ name }) => name));
  for (const name of reserved) {
    if (names.has(name)) throw new KubeloopError(`startCluster sets ${name} itself; leave it out`);
  }
  const lists = new Map([...listFlags].map((name) => [name, new Map<string, string>()]));
  const kept = parseFlags(defaults).filter(({ name }) => lists.has(name) || !names.has(name));
  const plain: string[] = [];
  for (const { name, value } of [...kept, ...parseFlags(given)]) {
    const list = lists.get(name);
    if (!list) {
      plain.push(value === undefined ? name : `${name}=${value}`);
      continue;
    }
    for (const entry of value?.replaceAll(' ', '').split(',').filter(Boolean) ?? []) {
      list.set(entry.split('=')[0]!, entry);
      if (name === enable) lists.get(disable)!.delete(entry);
      if (name === disable) lists.get(enable)!.delete(entry);
    }
  }
  const merged = [...lists].filter(([, list]) => list.size > 0);
  return [...plain, ...merged.map(([name, list]) => `${name}=${[...list.values()].join(',')}`)];
}

/** Reads `--name=value`, `--name` and `--name`, `value`. */
function parseFlags(args: readonly string[]): { name: string; value?: string }[] {
  const flags: { name: string; value?: string }[] = [];
  for (const arg of args) {
    const [, name, value] = /^--?([a-z][\w-]*)(?:[= ](.*))?$/is.exec(arg) ?? [];
    const last = flags.at(-1);
    if (name) flags.push({ name: `--${name.replaceAll('_', '-')}`, value });
    else if (last && last.value === undefined) last.value = arg;
    else throw new KubeloopError(`startCluster: "${arg}" is not a flag; write it as --name=value`);
  }
  return flags;
}
