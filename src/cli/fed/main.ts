import { UsageError } from '../errors.js';
import { describeFlags } from '../flag-help.js';
import { parseFlags } from '../go-flags.js';
import { readPackageJson } from '../installation.js';
import { defineCommand, expectWords, type FedCommand } from './command.js';
import { confirmRemoval } from './confirm-removal.js';
import { Connections } from './connections.js';
import { diff } from './diff.js';
import { disable } from './disable.js';
import { cordon, drain, uncordon } from './drain.js';
import { enable } from './enable.js';
import { federate } from './federate.js';
import { commonFlags } from './flags.js';
import { join } from './join.js';
import { orphaningDeletion } from './orphaning-deletion.js';
import { print } from './output.js';
import { rollout } from './rollout.js';
import { status } from './status.js';
import { unjoin } from './unjoin.js';

const version = defineCommand({
  summary: 'print the version of this program',
  usage: '',
  example: '',
  flags: {},
  async run(_connections, words) {
    expectWords(words);
    print(`kubeloop fed version: ${readPackageJson().version}`);
  },
});

const commands = new Map<string, FedCommand>(
  Object.entries({
    join,
    unjoin,
    enable,
    disable,
    federate,
    'orphaning-deletion': orphaningDeletion,
    status,
    rollout,
    diff,
    'confirm-removal': confirmRemoval,
    cordon,
    drain,
    uncordon,
    version,
  }),
);

/** `kubeloop fed`. It reads its own flags, since kubefedctl's spellings are not commander's. */
export async function fedCommand(given: readonly string[]): Promise<void> {
  const args = given.map((arg) => arg.replace(/^-o(?=(yaml|json)$)/, '-o='));
  // Flags may come first, so the subcommand is the first word that is no flag's value.
  const everyFlag = Object.assign(
    {},
    ...[...commands.values()].map(({ flags }) => flags),
  ) as object;
  const anyOutput = { type: 'string', aliases: ['o'], help: '' } as const;
  const first = parseFlags({ ...everyFlag, ...commonFlags, output: anyOutput }, args);
  const [name] = first.words;
  if (name === undefined && first.values.help) return void process.stdout.write(overview());
  const command = commands.get(name ?? '');
  if (!command) {
    const problem = name === undefined ? 'say what to do' : `unknown command "${name}"`;
    throw new UsageError(`${problem}; the commands are ${[...commands.keys()].join(', ')}`);
  }
  const flags = { ...command.flags, ...commonFlags };
  const { values, words } = parseFlags(flags, args);
  if (values.help) {
    const { usage, summary, example } = command;
    return void process.stdout.write(
      `Usage: kubeloop fed ${`${name} ${usage}`.trim()} [flags]\n\n${summary}\n\nFlags:\n${describeFlags(flags)}\n\nExample:\n  kubeloop fed ${`${name} ${example}`.trim()}\n`,
    );
  }
  const connections = new Connections(values);
  try {
    await command.run(connections, words.slice(1), values);
  } finally {
    connections.close();
  }
}

function overview(): string {
  const lines = [...commands].map(([name, { summary }]) => `  ${name.padEnd(20)}${summary}`);
  return `Usage: kubeloop fed COMMAND [flags]\n\nManages a federation, as kubefedctl does.\n\nCommands:\n${lines.join('\n')}\n\nExample:\n  kubeloop fed join east --host-cluster-context hub\n`;
}
