import { readFileSync } from 'node:fs';
import { Command } from 'commander';

const whatHelp = 'a .js or .ts module whose default export is an operator, or a bundled controller';

/** The subcommands. Each loads its own file when it is chosen. */
export function createProgram(): Command {
  const manifest = readFileSync(new URL('../../package.json', import.meta.url), 'utf8');
  const program = new Command('kubeloop')
    .description('A Kubernetes controller runtime for TypeScript')
    .version((JSON.parse(manifest) as { version: string }).version)
    .enablePositionalOptions()
    .exitOverride();
  const command = (name: string, description: string, example: string): Command =>
    program.command(name).description(description).addHelpText('after', `\nExample:\n  ${example}`);

  // Listed for the help alone: `main` hands its arguments over untouched.
  command('run', 'run an operator', 'kubeloop run ./greeter.ts').argument('<what>', whatHelp);

  command(
    'crds',
    "print an operator's CRDs as YAML",
    'kubeloop crds ./greeter.ts | kubectl apply -f -',
  )
    .argument('<what>', whatHelp)
    .action(async (what: string) => (await import('./crds.js')).crdsCommand(what));

  return program;
}
