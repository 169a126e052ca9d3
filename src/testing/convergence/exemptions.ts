import { canonicalJson, isRecord, parsePointer } from '../../objects/json.js';
import { KubeloopError } from '../../support/errors.js';
import { formatRequest, matcherOf, type OperatorRequest } from '../faults/requests.js';
import type { Exemption } from './types.js';

type Target = Omit<OperatorRequest, 'verb'>;

export class Exemptions {
  readonly #rules: { matches(request: OperatorRequest): boolean; paths: string[][] }[];

  constructor(exemptions: readonly Exemption[] = []) {
    this.#rules = exemptions.map(({ fields = [''], ...pattern }) => {
      const invalid = fields.find((pointer) => pointer !== '' && !pointer.startsWith('/'));
      if (invalid)
        throw new KubeloopError(`exempt: "${invalid}" is not a JSON pointer such as /status/time`);
      return { matches: matcherOf(pattern), paths: fields.map(parsePointer) };
    });
  }

  /** The exempt paths of an object. An empty one stands for all of it. */
  pathsOf(target: Target): string[][] {
    return this.#rules.flatMap((rule) =>
      rule.matches({ ...target, verb: 'get' }) ? rule.paths : [],
    );
  }

  /** A text that is equal for writes which differ only in exempt fields. There is none if no field is exempt. */
  essenceOf(write: OperatorRequest): string | undefined {
    const paths = this.pathsOf(write);
    if (paths.length === 0) return undefined;
    const body = [...paths, ['metadata', 'resourceVersion']].reduce(without, write.body);
    return canonicalJson([formatRequest(write), body]);
  }

  coversWhole(target: Target): boolean {
    return this.pathsOf(target).some((path) => path.length === 0);
  }
}

/** A copy without what is at a path, in which `*` is any key or index. */
export function without(value: unknown, [step, ...rest]: readonly string[]): unknown {
  if (step === undefined) return undefined;
  const part = (item: unknown, key: string | number): unknown =>
    step === '*' || step === String(key) ? without(item, rest) : item;
  if (Array.isArray(value)) return value.map(part).filter((item) => item !== undefined);
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).map(([key, item]) => [key, part(item, key)]);
  return Object.fromEntries(entries.filter(([, item]) => item !== undefined));
}
