import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { cp, lstat, mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { median } from '../lib/measure.js';

export const description = 'what importing and installing the package cost';

const root = resolve(import.meta.dirname, '../..');
const run = promisify(execFile);

export default async function (bench) {
  const folders = [root, ...(process.env.BASELINE ? [resolve(process.env.BASELINE)] : [])];
  const samples = folders.map(() => []);
  // In turns, so that a busy moment of the machine slows both.
  for (let round = 0; round < bench.size(21, 3); round++)
    for (const [at, folder] of folders.entries()) samples[at].push(await timeImport(folder));
  const [own, baseline] = samples.map((all) => ({
    wallMs: median(all.map((it) => it.wallMs)),
    cpuMs: median(all.map((it) => it.cpuMs)),
  }));
  bench.report("import 'kubeloop' (median)", own.wallMs, 'ms');
  bench.report('its CPU (median)', own.cpuMs, 'ms');
  if (baseline)
    bench.report("its CPU, to the baseline's", own.cpuMs / baseline.cpuMs, '', { atMost: 1.1 });
  else
    bench.note('To compare the import with that of another built checkout, name it in BASELINE.');

  const scratch = await mkdtemp(join(tmpdir(), 'kubeloop-bench-'));
  bench.defer(() => rm(scratch, { recursive: true, force: true }));
  const installed = await install(scratch);
  bench.report('installed, kubeloop alone', await megabytesIn(join(installed, 'kubeloop')), 'MB');
  bench.report('installed, with its dependencies', await megabytesIn(installed), 'MB', {
    under: 15,
  });
}

async function timeImport(cwd) {
  const program = `
    const [started, before] = [performance.now(), process.cpuUsage()];
    const { defineController } = await import('kubeloop');
    const [wallMs, { user, system }] = [performance.now() - started, process.cpuUsage(before)];
    console.log(JSON.stringify({ name: defineController.name, wallMs, cpuMs: (user + system) / 1000 }));`;
  const { stdout } = await run(process.execPath, ['--input-type=module', '-e', program], { cwd });
  const result = JSON.parse(stdout);
  assert.equal(result.name, 'defineController');
  return result;
}

/** Installs the tarball into an empty project, and gives its node_modules. */
async function install(scratch) {
  const [copy, user] = [join(scratch, 'copy'), join(scratch, 'user')];
  const manifest = JSON.parse(await readFile(join(root, 'package.json'), 'utf8'));
  // A copy without scripts is packed, since `prepare` would rebuild the dist/ that is in use.
  for (const name of [...manifest.files, 'README.md', 'LICENSE'])
    await cp(join(root, name), join(copy, name), { recursive: true });
  await writeFile(join(copy, 'package.json'), JSON.stringify({ ...manifest, scripts: {} }));
  const tarball = (await run('npm', ['pack', '--silent'], { cwd: copy })).stdout.trim();
  await mkdir(user);
  await writeFile(join(user, 'package.json'), '{}');
  await run('npm', ['install', '--prefer-offline', '--no-audit', join(copy, tarball)], {
    cwd: user,
  });
  return join(user, 'node_modules');
}

async function megabytesIn(folder) {
  const names = await readdir(folder, { recursive: true });
  const files = await Promise.all(names.map((name) => lstat(join(folder, name))));
  return files.reduce((sum, file) => sum + (file.isFile() ? file.size : 0), 0) / 1e6;
}
