import { fail } from '../fault.js';
import { builtIn } from './built-in.js';
import { casing } from './casing.js';
import { choice } from './choice.js';
import { dicts } from './dicts.js';
import { encoding } from './encoding.js';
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
  [/^toYaml$/, 'use toJson, as JSON is valid YAML'],
  [/^(include|tpl)$/, 'use {{ template "name" . }}'],
  [/^required$/, 'use fail within {{ if }}'],
];

export function functionNamed(name: string): TemplateFunction {
  const found = functions.get(name);
  if (found) return found;
  const reason = absences.find(([names]) => names.test(name))?.[1];
  return fail(`function "${name}" is not defined${reason ? `; ${reason}` : ''}`);
}
