import { fail } from '../fault.js';
import { builtIn } from './built-in.js';
import { casing } from './casing.js';
import { choice } from './choice.js';
import { dicts } from './dicts.js';
import { encoding } from './encoding.js';
import { helm } from './helm.js';
import { json } from './json.js';
import { lists } from './lists.js';
import { numbers } from './numbers.js';
import { regex } from './regex.js';
import { semver } from './semver.js';
import type { TemplateFunction } from './signature.js';
import { strings } from './strings.js';

const groups = [
  builtIn,
  casing,
  choice,
  dicts,
  encoding,
  helm,
  json,
  lists,
  numbers,
  regex,
  semver,
  strings,
];
const functions = new Map(groups.flatMap((group) => Object.entries(group)));

const absences: readonly (readonly [RegExp, string])[] = [
  [/^(env|expandenv|getHostByName|lookup)$/, 'a template can read only its context'],
  [
    /^(now|ago|uuidv4|shuffle|bcrypt|htpasswd|encryptAES|(rand|gen)[A-Z].*)$/,
    'a template must give the same result on every retry',
  ],
  [/^tpl$/, 'text from the context is never run as a template; use include'],
];

/** As `functionNamed`, for Go with Sprig alone. */
export function sprigFunctionNamed(name: string): TemplateFunction {
  if (!Object.hasOwn(helm, name)) return functionNamed(name);
  const fix = name === 'toYaml' ? 'use toJson, or ' : '';
  return fail(
    `function "${name}" is not defined; ${fix}render it as an InitTemplate, which has Helm's functions`,
  );
}

export function functionNamed(name: string): TemplateFunction {
  const found = functions.get(name);
  if (found) return found;
  const reason = absences.find(([names]) => names.test(name))?.[1];
  return fail(`function "${name}" is not defined${reason ? `; ${reason}` : ''}`);
}
