import { KubeloopError } from '../../../index.js';
import { parseObjects, type Manifest } from '../../../yaml.js';
import { execute } from './execute.js';
import { fail, Fault } from './fault.js';
import { functionNamed, sprigFunctionNamed } from './functions/index.js';
import { checkSize } from './limits.js';
import { Skeleton } from './skeleton.js';
import { parse } from './syntax/parser.js';
import type { Program } from './syntax/tree.js';
import { toText } from './values/bytes.js';
import { origins, unmarked } from './values/origin.js';
import { markValue } from './values/taint.js';
import { fromData, Struct, type Value } from './values/value.js';

export interface TemplateOptions {
  /** What errors call the template. Default `template`. */
  readonly name?: string;
  /** Makes the context a struct: naming a field that it lacks is an error, not `<no value>`. */
  readonly strict?: boolean;
}

class Context extends Struct {
  readonly type = 'Context';
  readonly fields: ReadonlyMap<string, Value>;

  constructor(data: object) {
    super();
    this.fields = new Map(Object.entries(data).map(([name, item]) => [name, fromData(item)]));
  }
}

/**
 * Renders a Go template with Sprig's functions over JSON data. An error gives the line and the cause.
 *
 * @example
 * ```ts
 * import { renderTemplate } from 'kubeloop/workspace-init';
 *
 * renderTemplate('name: {{ .Namespace | upper | quote }}', { Namespace: 'acme' }); // name: "ACME"
 * ```
 */
export function renderTemplate(
  text: string,
  context: unknown,
  { name = 'template', strict = false }: TemplateOptions = {},
): string {
  return inTemplate(name, () => {
    const program = compile(text, sprigFunctionNamed);
    const isStruct = strict && typeof context === 'object' && context !== null;
    const root = isStruct ? new Context(context) : (fromData(context) ?? undefined);
    return toText(execute(program, root, false));
  });
}

/** An object that a template gives. */
export interface RenderedObject {
  readonly manifest: Manifest;
  /** Whether some of the context is in its name or its namespace. */
  readonly isNamedByTenant: boolean;
}

/** The objects of a template, with Helm's functions. Whatever comes from the context stays text. */
export function renderObjects(text: string, context: object, name: string): RenderedObject[] {
  return inTemplate(name, () => {
    const root = markValue(new Context(context), origins.tenant);
    const skeleton = new Skeleton(execute(compile(text, functionNamed), root, true));
    const parsed = parseObjects(skeleton.text, `the output of ${name}`, skeleton.onScalar);
    return parsed.map((object) => {
      const { apiVersion, kind, metadata } = object;
      const hasHole = (texts: readonly (string | undefined)[]): boolean =>
        texts.some((it) => it && skeleton.hasHole(it));
      if (hasHole([apiVersion, kind]))
        fail("the tenant's text cannot be a kind or an apiVersion; choose among them with if");
      if (hasHole([...Object.keys(object), ...Object.keys(metadata)]))
        fail(`the tenant's text cannot name a field of a ${kind} or of its metadata`);
      const manifest = skeleton.fill(object, {
        finish: (bytes) => toText(unmarked(bytes)),
        isText: (path) => isTextField(kind, path),
      }) as Manifest;
      const isNamedByTenant = hasHole([metadata.name, metadata.generateName, metadata.namespace]);
      return { manifest, isNamedByTenant };
    });
  });
}

/** Fields that can only hold a string, where a tenant's `0042` or `no` needs no quotes. */
function isTextField(kind: string, path: readonly string[]): boolean {
  if (/^(ConfigMap|Secret)$/.test(kind) || path[0] === 'metadata' || path[0] === 'subjects')
    return path.length > 1 && !path.includes('ownerReferences');
  return /^(labels|annotations|matchLabels)$/.test(path.at(-2) ?? '');
}

function compile(text: string, lookUp: typeof functionNamed): Program {
  checkSize(text.length, 'the text');
  return parse(text, lookUp);
}

function inTemplate<T>(name: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    const line = error.line === undefined ? '' : `, line ${error.line}`;
    throw new KubeloopError(`${name}${line}: ${error.message}`);
  }
}
