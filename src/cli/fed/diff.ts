import {
  defaultMaxRemovals,
  diffManifests,
  diffStored,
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
import { findTypes, splitName } from './type-names.js';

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

const resultTexts = {
  error: 'error',
  notPropagated: 'is not propagated',
  noEffect: 'has no effect',
};

const blockerTexts = {
  AlreadyExists: 'adoption is disabled',
  ManagedLabelFalse: 'it is left alone',
};

export const diff = defineCommand({
  summary: 'show what each cluster would get from a file, or from the stored objects',
  usage: '-f FILE | [TYPE [NAME]]',
  example: '-f web.yaml',
  flags: {
    filename: {
      type: 'string',
      aliases: ['f'],
      help: 'The file or folder, or - for standard input',
    },
    namespace: {
      ...namespaceFlag,
      help: 'Only this namespace or, with -f, that of objects that name none',
    },
    'max-removals': {
      type: 'number',
      default: defaultMaxRemovals,
      help: "The controller's --max-removals",
    },
  },
  async run({ host }, given, { filename, namespace, 'max-removals': maxRemovals }) {
    const words = splitName(given, 0);
    if (filename && words.length > 0) throw new UsageError('give -f FILE or a TYPE, not both');
    expectWords(words.slice(2));
    const [typeName, name] = words;
    const diffs = filename
      ? diffManifests(host, await readObjects(filename), namespace, maxRemovals)
      : diffStored(
          host,
          await findTypes(host, typeName, namespace),
          { namespace, name },
          maxRemovals,
        );
    let [objects, errors] = [0, 0];
    for await (const object of diffs) {
      print(object.subject, ...indented(describeObject(object)));
      objects++;
      errors += errorCountOf(object);
    }
    if (objects === 0) {
      if (filename) throw new KubeloopError(`${filename} holds no federated object`);
      if (name) throw new KubeloopError(`the host propagates no ${typeName} ${name}`);
      print('No federated objects.');
    }
    if (errors > 0)
      throw new KubeloopError(`the preview met ${errors} error${errors > 1 ? 's' : ''}`);
  },
});

function describeObject(object: ObjectDiff): string[] {
  if (object.result !== 'propagated') return [`${resultTexts[object.result]}: ${object.message}`];
  const members = object.members.flatMap(({ name, stage, diff }) => [
    `${name}${stage === undefined ? '' : ` (stage ${stage})`}: ${describeAction(diff)}`,
    ...indented('after' in diff ? describeChanges(changesBetween(diff.before, diff.after)) : []),
  ]);
  return [...object.warnings, ...members];
}

function describeAction(member: MemberDiff): string {
  if (member.action === 'error') return `error: ${member.message}`;
  if (member.action === 'blocked')
    return `${member.code}: ${member.fix ?? blockerTexts[member.code]}`;
  if (member.action === 'notPlaced' && member.reason) return `not placed: ${member.reason}`;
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
