import {
  defaultMaxRemovals,
  diffObjects,
  type MemberDiff,
  type ObjectDiff,
} from '../../operators/federation/tools.js';
import { KubeloopError } from '../../support/errors.js';
import { changesBetween, describeChanges } from '../changes.js';
import { UsageError } from '../errors.js';
import { readObjects } from '../read-objects.js';
import { defineCommand, expectWords } from './command.js';
import { namespaceFlag } from './flags.js';
import { print } from './output.js';

const actionTexts = {
  notPlaced: 'not placed',
  order: 'is pulled, so this is compared with its last order, and not tried in the member',
  sameOrder: 'is pulled, and its order would not change',
  orderRemoval:
    'is pulled; its copy would be removed, unless its agent finds that the removal must be held',
  notReady: 'not ready; it would get',
  unchanged: 'unchanged',
  create: 'create',
  update: 'update',
  adopt: 'adopt',
  delete: 'delete',
  keep: 'not placed; its copy stays',
  hold: 'delete, once that is confirmed',
  unlabel: 'remove the managed label',
};

const blockerTexts = {
  AlreadyExists: 'adoption is disabled',
  ManagedLabelFalse: 'it is left alone',
};

export const diff = defineCommand({
  summary: 'show what each cluster would get from the federated objects in a file',
  usage: '-f FILE',
  example: '-f web.yaml',
  flags: {
    filename: { type: 'string', aliases: ['f'], help: 'The file, or - for standard input' },
    namespace: { ...namespaceFlag, help: "For objects that name none. Without it, the context's" },
    'max-removals': {
      type: 'number',
      default: defaultMaxRemovals,
      help: "The controller's --max-removals",
    },
  },
  async run({ host }, words, flags) {
    expectWords(words);
    if (!flags.filename) throw new UsageError('say which file: kubeloop fed diff -f FILE');
    const manifests = await readObjects(flags.filename);
    let [objects, errors] = [0, 0];
    for await (const object of diffObjects(
      host,
      manifests,
      flags.namespace,
      flags['max-removals'],
    )) {
      print(object.subject, ...indented(describeObject(object)));
      objects++;
      errors += errorCountOf(object);
    }
    if (objects === 0) throw new KubeloopError(`${flags.filename} holds no federated object`);
    if (errors > 0)
      throw new KubeloopError(`the preview met ${errors} error${errors > 1 ? 's' : ''}`);
  },
});

function describeObject(object: ObjectDiff): string[] {
  if (object.result !== 'propagated')
    return [`${object.result === 'error' ? 'error' : 'is not propagated'}: ${object.message}`];
  const members = object.members.flatMap(({ name, stage, diff }) => [
    `${name}${stage === undefined ? '' : ` (stage ${stage})`}: ${describeAction(diff)}`,
    ...indented('after' in diff ? describeChanges(changesBetween(diff.before, diff.after)) : []),
  ]);
  return [...object.warnings, ...members];
}

function describeAction(member: MemberDiff): string {
  if (member.action === 'error') return `error: ${member.message}`;
  if (member.action === 'blocked') return `${member.code}: ${blockerTexts[member.code]}`;
  if (member.action === 'differs')
    return `AlreadyExists: it has other values in ${member.fields.join(', ')}, and is left alone`;
  return actionTexts[member.action];
}

function errorCountOf(object: ObjectDiff): number {
  if (object.result !== 'propagated') return Number(object.result === 'error');
  return object.members.filter((member) => member.diff.action === 'error').length;
}

function indented(lines: readonly string[]): string[] {
  return lines.map((line) => `  ${line}`);
}
