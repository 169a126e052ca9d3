import { stringifyJson } from '../../objects/json.js';
import { stringifyYaml } from '../../objects/yaml.js';
import {
  approveStage,
  readRollout,
  undoRollout,
  type RolloutReport,
} from '../../operators/federation/tools.js';
import { UsageError } from '../errors.js';
import { defineCommand, expectWords } from './command.js';
import { dataOutputFlag, namespaceFlag } from './flags.js';
import { print, table } from './output.js';
import { findTypes, splitName } from './type-names.js';

const flagOfAction = { status: 'output', approve: 'stage', undo: 'to-revision' } as const;

export const rollout = defineCommand({
  summary: 'show a staged rollout, approve a stage, or go back to an earlier revision',
  usage: 'status|approve|undo TYPE NAME',
  example: 'approve deployment web -n shop',
  flags: {
    namespace: namespaceFlag,
    output: { ...dataOutputFlag, help: 'status: in place of a table' },
    stage: { type: 'string', help: 'approve: this stage. Without it, the one that waits' },
    'to-revision': { type: 'string', help: 'undo: this number. Without it, the last good one' },
  },
  async run({ host }, words, flags) {
    const [action, typeName, name] = expectWords(
      splitName(words, 1),
      'status, approve or undo',
      'TYPE',
      'NAME',
    );
    if (!Object.hasOwn(flagOfAction, action))
      throw new UsageError(`"${action}" is not status, approve or undo`);
    for (const [other, flag] of Object.entries(flagOfAction)) {
      if (other !== action && flags[flag] !== undefined)
        throw new UsageError(`--${flag} is for rollout ${other}`);
    }
    const number = flags['to-revision'];
    if (number !== undefined && !/^\d+$/.test(number))
      throw new UsageError('--to-revision takes the number of a revision');
    const types = await findTypes(host, typeName);
    const key = { namespace: flags.namespace, name };
    if (action === 'approve') return approveStage(host, types, key, flags.stage);
    if (action === 'undo')
      return undoRollout(host, types, key, number === undefined ? undefined : Number(number));
    const report = await readRollout(host, types, key);
    if (flags.output === 'json') process.stdout.write(`${stringifyJson(report, 2)}\n`);
    else if (flags.output) process.stdout.write(stringifyYaml([report]));
    else print(...render(report));
  },
});

function render({ state, message, revisions }: RolloutReport): string[] {
  const rows = revisions.map(({ number, id, good, clusters }) => [
    String(number),
    id,
    good ? 'yes' : 'no',
    clusters.join(',') || '-',
  ]);
  const lines = table([['REVISION', 'ID', 'GOOD', 'CLUSTERS'], ...rows]);
  return [message ? `${state}: ${message}` : state, ...(rows.length > 0 ? ['', ...lines] : [])];
}
