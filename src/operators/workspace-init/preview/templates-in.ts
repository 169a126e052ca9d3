import { KubeloopError } from '../../../index.js';
import { parseObjects } from '../../../yaml.js';
import { isRecord } from '../../shared.js';
import { InitTemplate } from '../engine/kinds.js';

/** A template's text, with the name that messages give it. */
export type NamedTemplate = readonly [source: string, text: string];

/** The InitTemplates in the text of a file. A file with none is one bare template. */
export function templatesIn(text: string, file: string): NamedTemplate[] {
  if (!holdsTemplates(text)) return [[file, text]];
  const objects = parseObjects(text, file);
  for (const { apiVersion, kind } of objects) {
    if (apiVersion !== InitTemplate.apiVersion || /^Init(Template|Target)$/.test(kind)) continue;
    throw new KubeloopError(`${file}: ${apiVersion} has no kind "${kind}"; write InitTemplate`);
  }
  const templates = objects.filter(({ kind }) => kind === InitTemplate.kind);
  if (templates.length === 0) return [[file, text]];
  return templates.map(({ metadata, spec }) => {
    const source = `InitTemplate ${metadata.name}`;
    if (isRecord(spec) && typeof spec.template === 'string') return [source, spec.template];
    throw new KubeloopError(`${file}: ${source} has no text in spec.template`);
  });
}

/** Judged from the text, since a bare template need not be YAML before it is rendered. */
function holdsTemplates(text: string): boolean {
  if (/\bkind["']?\s*:\s*["']?InitTemplate\b/.test(text)) return true;
  return text.includes(InitTemplate.apiVersion) && !text.includes('InitTarget');
}
