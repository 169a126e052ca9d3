import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, symlinkSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

export const root = fileURLToPath(new URL('../..', import.meta.url));

/** Starts a program that ends with the test at the latest. */
export function launch(
  program: string,
  args: string[],
  options: { cwd?: string; env?: NodeJS.ProcessEnv; detached?: boolean } = {},
) {
  const child = spawn(program, args, {
    cwd: options.cwd ?? root,
    env: { ...process.env, ...options.env },
    stdio: ['ignore', 'pipe', 'pipe'],
    detached: options.detached,
  });
  const output = { stdout: '', stderr: '' };
  child.stdout.on('data', (chunk) => (output.stdout += chunk));
  child.stderr.on('data', (chunk) => (output.stderr += chunk));
  onTestFinished(() => void child.kill('SIGKILL'));
  const exited = once(child, 'close').then(([code]) => ({
    code: code as number | null,
    ...output,
  }));
  return { child, output, exited };
}

/** Starts the built command. */
export function kubeloop(args: string[], options?: Parameters<typeof launch>[2]) {
  return launch(process.execPath, [join(root, 'dist/cli/main.js'), ...args], options);
}

/** A folder with these files, removed after the test. */
export function folder(files: Record<string, string> = {}) {
  const path = mkdtempSync(join(tmpdir(), 'kubeloop-test-'));
  onTestFinished(() => rmSync(path, { recursive: true, force: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(path, name)), { recursive: true });
    writeFileSync(join(path, name), text);
  }
  return path;
}

/** The processes whose command line names a folder. */
export function processesNaming(path: string) {
  return execFileSync('ps', ['-A', '-ww', '-o', 'pid,args'], {
    encoding: 'utf8',
    maxBuffer: 2 ** 26,
  })
    .split('\n')
    .filter((line) => line.includes(path));
}

/** What is left of a program that had this as its `TMPDIR`: processes and files. */
export function leftoversIn(temporary: string) {
  return [...processesNaming(temporary), ...readdirSync(temporary)];
}

/** A user's project, with this checkout as its kubeloop. */
export function project(files: Record<string, string>) {
  const path = folder({ 'package.json': '{"type": "module"}', ...files });
  mkdirSync(join(path, 'node_modules'));
  symlinkSync(root, join(path, 'node_modules/kubeloop'));
  for (const name of ['zod', 'croner', 'vitest', '@types', '@opentelemetry']) {
    symlinkSync(join(root, 'node_modules', name), join(path, 'node_modules', name));
  }
  return path;
}

/** Type-checks a folder as a strict project of a user would be. Resolves to the complaints. */
export async function typeCheck(cwd: string, overrides = {}) {
  const compilerOptions = {
    strict: true,
    module: 'nodenext',
    target: 'es2023',
    types: ['node'],
    noEmit: true,
    skipLibCheck: true,
    ...overrides,
  };
  writeFileSync(join(cwd, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  const { code, stdout, stderr } = await launch(join(root, 'node_modules/.bin/tsc'), [], { cwd })
    .exited;
  return code === 0 ? '' : `${stdout}${stderr} (exit ${code})`;
}
