/*
 * Turns objects into the text of a Helm template.
 *
 * The objects hold tokens: words that stand for an expression, and pass as names and images. Every
 * expression is printed as JSON, so a user's value is one YAML value whatever it holds. All other
 * text is escaped, so `{{` in a CRD's description stays as it is.
 */
import { isRecord } from '../../objects/json.js';
import { stringifyYaml } from '../../objects/yaml.js';

const tokenPattern = /(xkubeloop\d+x)/;

export function printed(expression: string): string {
  return `{{ include "kubeloop.json" (list ${expression}) }}`;
}

/** YAML would read the character NEL, which JSON leaves bare, as a line break. */
export const jsonHelper = `{{- define "kubeloop.json" -}}
{{ toJson (first .) | replace "\\u0085" "\\\\u0085" }}
{{- end }}
`;

type Hole =
  | { readonly type: 'value' | 'optional'; readonly expression: string }
  | { readonly type: 'items'; readonly lines: readonly string[] };

export class Template {
  readonly #holes = new Map<string, Hole>();

  /** Stands for a whole value or, if the expression gives a string, for a part of a string. */
  value(expression: string): string {
    return this.#token({ type: 'value', expression });
  }

  /** Stands for the value of a field that is left out while the expression is empty. */
  optional(expression: string): string {
    return this.#token({ type: 'optional', expression });
  }

  /** Stands for any number of a list's items, which these lines print. */
  items(...lines: string[]): string {
    return this.#token({ type: 'items', lines });
  }

  /** The expression that gives a string, which may have tokens in it. */
  text(text: string): string {
    const parts = text
      .split(tokenPattern)
      .filter(Boolean)
      .map((part) => {
        const hole = this.#holes.get(part);
        return hole?.type === 'value' ? hole.expression : JSON.stringify(part);
      });
    return parts.length > 1 ? `(print ${parts.join(' ')})` : (parts[0] ?? '""');
  }

  /** The object as a document of a template. */
  render(object: unknown): string {
    const yaml = stringifyYaml([this.#withWholeTokens(object)]).replace(/\{{2,}/g, '{{ "$&" }}');
    const lines = yaml.replace(/^( *)(.*)(xkubeloop\d+x)$/gm, (_, indent, head, token) =>
      linesOf(this.#holes.get(token as string)!, head as string)
        .map((line) => `${indent}${line}`)
        .join('\n'),
    );
    return `---\n${lines}`;
  }

  #token(hole: Hole): string {
    const token = `xkubeloop${this.#holes.size}x`;
    this.#holes.set(token, hole);
    return token;
  }

  /** Replaces each string that has a token inside it by one token for the whole string. */
  #withWholeTokens(value: unknown): unknown {
    if (Array.isArray(value)) return value.map((item) => this.#withWholeTokens(item));
    if (isRecord(value)) {
      const entries = Object.entries(value);
      return Object.fromEntries(entries.map(([key, item]) => [key, this.#withWholeTokens(item)]));
    }
    if (typeof value !== 'string' || this.#holes.has(value)) return value;
    // Helm strips these words from what it renders, unless they are escaped as JSON escapes them.
    const needsPrinting = tokenPattern.test(value) || value.includes('<no value>');
    return needsPrinting ? this.value(this.text(value)) : value;
  }
}

/** `head` is what stands before the token, such as `image: `. */
function linesOf(hole: Hole, head: string): readonly string[] {
  if (hole.type === 'items') return hole.lines;
  if (hole.type === 'value') return [head + printed(hole.expression)];
  return [`{{- with ${hole.expression} }}`, head + printed('.'), '{{- end }}'];
}

/** A block such as `if` or `range` around some text, or nothing if there is no text. */
export function block(action: string, text: string): string {
  return text && `{{- ${action} }}\n${text}{{- end }}\n`;
}
