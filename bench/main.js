// Runs workloads, each in a process of its own, and prints their figures beside their targets.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { formatResult } from './lib/figures.js';

const usage = `usage: npm run bench -- [NAME...] [--json] [--scale FRACTION] [--image-node PROGRAM]
for side-by-side: [--rows A,B] [--peers A,B] [--rounds N] [--server KUBECONFIG]
  [--node-flag=FLAG]...`;
const onlyByName = ['soak'];
const folder = new URL('workloads/', import.meta.url);

const { names, json, scale, options } = readArguments();
const machine = { node: process.version, cpu: cpus()[0]?.model, cores: availableParallelism() };
if (!json) console.log(`Node ${machine.node}, ${machine.cores} cores of ${machine.cpu}`);
if (!json && scale !== 1) console.log(`At ${scale} of full size, so targets are not judged.`);

const workloads = [];
for (const name of names) {
  console.error(`running ${name}`);
  workloads.push(await runWorkload(name));
  if (!json) console.log(`\n${formatResult(workloads.at(-1))}`);
}
if (json) console.log(JSON.stringify({ machine, scale, workloads }, undefined, 2));
const failed = ({ error, figures }) => error || figures.some(({ met }) => met === false);
process.exitCode = workloads.some(failed) ? 1 : 0;

function readArguments() {
  const known = readdirSync(folder)
    .filter((file) => file.endsWith('.js'))
    .map((file) => file.slice(0, -'.js'.length))
    .sort();
  // Without `--`, npm keeps flags for itself and passes them on as variables.
  const { npm_config_json, npm_config_scale = '1' } = process.env;
  const options = {
    json: { type: 'boolean', default: npm_config_json === 'true' },
    scale: { type: 'string', default: npm_config_scale },
    rows: { type: 'string' },
    peers: { type: 'string' },
    rounds: { type: 'string', default: '5' },
    server: { type: 'string' },
    'image-node': { type: 'string' },
    'node-flag': { type: 'string', multiple: true, default: [] },
  };
  try {
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    const scale = Number(values.scale);
    if (!(scale > 0 && scale < Infinity)) throw new Error('--scale takes a number, such as 0.1');
    const unknown = positionals.find((name) => !known.includes(name));
    if (unknown) throw new Error(`no workload is called "${unknown}"`);
    if (!/^[1-9]\d*$/.test(values.rounds)) throw new Error('--rounds takes a count, such as 5');
    return {
      names: positionals.length > 0 ? positionals : known.filter((it) => !onlyByName.includes(it)),
      json: values.json,
      scale,
      options: {
        rows: values.rows?.split(','),
        peers: values.peers?.split(','),
        rounds: Number(values.rounds),
        server: values.server,
        imageNode: values['image-node'],
        nodeFlags: values['node-flag'],
      },
    };
  } catch (error) {
    console.error(`${error.message}\n${usage}\nworkloads: ${known.join(', ')}`);
    process.exit(2);
  }
}

async function runWorkload(name) {
  const result = { name, tables: [], figures: [], notes: [] };
  const file = new URL(`${name}.js`, folder);
  const args = [file.href, String(scale), JSON.stringify(options)];
  const child = fork(new URL('lib/workload-main.js', import.meta.url), args, {
    execArgv: ['--expose-gc'],
    // Standard output is for results alone.
    stdio: ['ignore', 2, 2, 'ipc'],
  });
  child.on('message', ({ table, figure, note, ...rest }) => {
    if (table) result.tables.push(table);
    if (figure) result.figures.push(figure);
    if (note) result.notes.push(note);
    Object.assign(result, rest);
  });
  const [code, signal] = await once(child, 'close');
  if (code !== 0) result.error ??= `its process ended with ${signal ?? `status ${code}`}`;
  else if (result.figures.length + result.tables.length === 0)
    result.error = 'it reported no figure';
  return result;
}
