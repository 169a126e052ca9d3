// Reads type declarations from Go source, which gofmt has made regular. Nothing is compiled, so the
// installed Go may be older than the modules ask for. A line that is not understood is an error.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/**
 * Finds declarations by an id such as `k8s.io/api/core/v1.Pod`. A struct has `fields`, and any other
 * type has `underlying`. Types are written as in Go, with ids for names.
 */
export function goSourceIn(folderOf) {
  const packages = new Map();
  function packageFor(id) {
    const path = packageOf(id);
    if (!packages.has(path)) {
      const [, module, rest] = /^(k8s\.io\/[^/]+)(.*)$/.exec(path) ?? [];
      if (!module) throw new Error(`${id} is not one of Kubernetes' own types`);
      packages.set(path, parsePackage(path, readSources(join(folderOf(module), rest))));
    }
    return packages.get(path);
  }
  function valueOf(id) {
    const { literal, sameAs } = packageFor(id).constants.get(nameOf(id)) ?? {};
    if (literal === undefined && !sameAs) throw new Error(`the constant ${id} cannot be read`);
    return literal ?? valueOf(sameAs);
  }
  return {
    has: (id) => packageFor(id).types.has(nameOf(id)),
    type(id) {
      const type = packageFor(id).types.get(nameOf(id));
      if (!type) throw new Error(`there is no Go type ${id}`);
      if (type.unread) throw new Error(`${id} has a line that cannot be read: ${type.unread}`);
      return type;
    },
    /** The values of a string type's constants. */
    values: (id) =>
      [...packageFor(id).constants]
        .filter(([, { type }]) => type === nameOf(id))
        .map(([name]) => valueOf(`${packageOf(id)}.${name}`)),
  };
}

export const packageOf = (id) => id.slice(0, id.lastIndexOf('.'));
export const nameOf = (id) => id.slice(id.lastIndexOf('.') + 1);

function readSources(folder) {
  if (!existsSync(folder)) return [];
  return readdirSync(folder)
    .filter((file) => file.endsWith('.go') && !/_test\.go$|generated/.test(file))
    .map((file) => readFileSync(join(folder, file), 'utf8'));
}

const comments = String.raw`((?:^[ \t]*//.*\n)*)`;
const declaration = new RegExp(
  String.raw`${comments}^type (\w+) (?:struct \{\n([^]*?)^\}|(= )?(\S+))`,
  'gm',
);
// `Name Type = value` or `Name = Type(value)`, where a value is a string or another constant.
const constant = /^(?:\t|const )(\w+) +(?:(\w+) +)?= (?:(\w+)\()?(?:"(.*?)"|([\w.]+))/gm;

function parsePackage(path, sources) {
  const [types, constants] = [new Map(), new Map()];
  for (const source of sources) {
    const qualify = qualifierOf(path, source);
    for (const [, comment, name, body, equals, other] of source.matchAll(declaration)) {
      const isStruct = body !== undefined || other === 'struct{}';
      const shape = isStruct ? parseFields(body ?? '', qualify) : { underlying: qualify(other) };
      types.set(name, { ...shape, isAlias: Boolean(equals), markers: markersIn(comment) });
    }
    for (const [, name, type, convertedTo, literal, other] of source.matchAll(constant))
      constants.set(name, { type: type ?? convertedTo, literal, sameAs: other && qualify(other) });
  }
  for (const [, name] of sources.join('\n').matchAll(/^func \(\w* ?\*?(\w+)\) MarshalJSON\(/gm))
    if (types.has(name)) types.get(name).hasOwnJson = true;
  return { types, constants };
}

function parseFields(body, qualify) {
  const fields = [];
  let comment = '';
  for (const line of body
    .replace(/^\s*\/\*[^]*?\*\//gm, '')
    .split('\n')
    .map((it) => it.trim())) {
    if (line === '' || line.startsWith('//')) {
      comment = line && `${comment}${line}\n`;
      continue;
    }
    const [, name, type, tags] = /^(?:(\w+) +)?([\w.*[\]]+) +`(.*)`/.exec(line) ?? [];
    if (!type) return { unread: line };
    const tag = (key) => new RegExp(`${key}:"(.*?)"`).exec(tags)?.[1].split(',') ?? [];
    const [json = '', ...options] = tag('json');
    const number = Number(tag('protobuf')[1]);
    fields.push({
      isEmbedded: !name,
      type: qualify(type),
      json,
      options,
      number,
      markers: markersIn(comment),
    });
    comment = '';
  }
  return { fields };
}

/** Such as `optional`, for the comment `// +optional`. */
function markersIn(comment) {
  return [...comment.matchAll(/^\s*\/\/ *\+(.*?)\s*$/gm)].map(([, marker]) => marker);
}

/** Turns `[]v1.Pod` into `[]k8s.io/api/core/v1.Pod`, by a file's imports. */
function qualifierOf(path, source) {
  const imports = new Map(
    [...source.matchAll(/^(?:\t|import )(?:(\w+) )?"([\w./-]+)"/gm)].map(([, alias, target]) => [
      alias ?? target.split('/').at(-1),
      target,
    ]),
  );
  return (type) =>
    type.replace(
      /(?:(\w+)\.)?\b([A-Z]\w*)/g,
      (_, alias, name) => `${alias ? imports.get(alias) : path}.${name}`,
    );
}
