import { KubeloopError } from '../../../index.js';
import { execute } from './execute.js';
import { Fault } from './fault.js';
import { functionNamed } from './functions/index.js';
import { checkSize } from './limits.js';
import { parse } from './syntax/parser.js';
import { toText } from './values/bytes.js';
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
  try {
    checkSize(text.length, 'the text');
    const program = parse(text, functionNamed);
    const isStruct = strict && typeof context === 'object' && context !== null;
    const root = isStruct ? new Context(context) : (fromData(context) ?? undefined);
    return toText(execute(program, root));
  } catch (error) {
    if (!(error instanceof Fault)) throw error;
    const line = error.line === undefined ? '' : `, line ${error.line}`;
    throw new KubeloopError(`${name}${line}: ${error.message}`);
  }
}
