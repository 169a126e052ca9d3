import { Command } from 'commander';
import type { ChartFlags } from './chart/command.js';
import type { CrdsFlags } from './crds.js';
import type { DemoFlags } from './demo/command.js';
import type { DevFlags } from './dev/command.js';
import type { ExplainFlags } from './explain/command.js';
import { readPackageJson } from './installation.js';
import type { ManifestFlags } from './manifests.js';
import type { NewFlags } from './new/command.js';
import type { PopulateFlags } from './populate/command.js';
import type { RenderFlags } from './render/command.js';
import type { StatusFlags } from './status/command.js';
import type { TypesFlags } from './types/command.js';
import type { MigrateFlags } from './upgrade/migrate.js';

const whatHelp = 'a .js or .ts module whose default export is an operator, or a bundled controller';

const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/** The subcommands. Each loads its own file when it is chosen. */
export function createProgram(): Command {
  const program = new Command('kubeloop')
    .description('A Kubernetes controller runtime for TypeScript')
    .version(readPackageJson().version)
    .addHelpText('after', '\nExample:\n  kubeloop new greeter')
    .enablePositionalOptions()
    .exitOverride();
  const command = (name: string, description: string, example: string): Command =>
    program.command(name).description(description).addHelpText('after', `\nExample:\n  ${example}`);

  command('new', 'make a project with an operator, a test and a Dockerfile', 'kubeloop new greeter')
    .argument('<folder>', 'a folder that is new or empty; it names the operator')
    .option('--vendor', 'put a tarball of kubeloop in the project, even if it came from a git URL')
    .action(async (folder: string, flags: NewFlags) =>
      (await import('./new/command.js')).newCommand(folder, flags),
    );

  command(
    'dev',
    'run an operator on a local cluster, and reload it at each save',
    'kubeloop dev src/operator.ts',
  )
    .argument('[file]', `${whatHelp} (default: src/operator.ts, or the like)`)
    .argument('[flags...]', "after --, the operator's own flags")
    .option('--in-memory', 'use the in-memory cluster, in place of etcd and kube-apiserver')
    .option(
      '--kubeconfig <file>',
      'use this cluster; KUBECONFIG and ~/.kube/config are never used unasked',
    )
    .option(
      '--context <name>',
      "with --kubeconfig: the context, in place of the file's current one",
    )
    .option(
      '--webhook-address <host:port>',
      'with --kubeconfig: where its server can reach this machine',
    )
    .option('--inspect-address <host:port>', 'default: 127.0.0.1:8082, or else a free port')
    .option('--log-level <level>', 'the least that the operator logs', 'info')
    .action(async (file: string | undefined, args: string[], flags: DevFlags) =>
      (await import('./dev/command.js')).devCommand(
        file === undefined ? [] : [file, ...args],
        flags,
      ),
    );

  // These two are listed for the help alone: `main` hands their arguments over untouched.
  command('run', 'run an operator', 'kubeloop run ./greeter.ts').argument('<what>', whatHelp);
  command(
    'plan',
    'show what an operator would change in a cluster',
    'kubeloop plan ./greeter.ts',
  ).argument('<what>', whatHelp);

  command(
    'crds',
    "print an operator's CRDs as YAML, or check that they are safe to apply",
    'kubeloop crds ./greeter.ts | kubectl apply -f -',
  )
    .argument('<what>', whatHelp)
    .argument('[flags...]', 'after --, flags of "kubeloop run" that add kinds, such as --policies')
    .option('-n, --namespace <name>', 'where its conversion webhooks run (default: NAME-system)')
    .option('--check', "name the changes to the cluster's CRDs that lose data or break clients")
    .option('-f, --filename <path>', 'compare with these files, in place of a cluster', repeated)
    .option('--all', 'list every object that would fail')
    .option('--kubeconfig <file>', "default: KUBECONFIG, the Pod's account, ~/.kube/config")
    .option('--context <name>', 'the kubeconfig context, in place of the current one')
    .action(async (what: string, args: string[], flags: CrdsFlags) =>
      (await import('./crds.js')).crdsCommand(what, args, flags),
    );

  command(
    'migrate',
    "rewrite an operator's stored objects in the storage version",
    'kubeloop migrate ./greeter.ts',
  )
    .argument('<what>', whatHelp)
    .option('--all', 'list every object that fails')
    .option('--kubeconfig <file>', "default: KUBECONFIG, the Pod's account, ~/.kube/config")
    .option('--context <name>', 'the kubeconfig context, in place of the current one')
    .action(async (what: string, flags: MigrateFlags) =>
      (await import('./crds.js')).migrateCommand(what, flags),
    );

  command(
    'manifests',
    'print all that deploys an operator, as YAML',
    'kubeloop manifests ./greeter.ts --image registry.example.com/greeter:1.0 | kubectl apply -f -',
  )
    .argument('<what>', whatHelp)
    .argument('[flags...]', 'after --, more flags for "kubeloop run"')
    .option('--image <image>', 'the image that runs the operator')
    .option('-n, --namespace <name>', 'where the operator runs (default: NAME-system)')
    .option('--no-create-namespace', 'leave out the Namespace object')
    .option('--replicas <count>', 'default: 1, or 2 with webhooks or --shard')
    .option('--shard', 'replicas share the work, in place of electing a leader')
    .option('--metrics-secure', 'serve metrics over TLS, to tokens that may get /metrics')
    .option('--webhook-cert-secret <name>', 'mount this TLS Secret (default: self-issued)')
    .option('--members', 'print only the account and roles for a member cluster')
    .action(async (what: string, args: string[], flags: ManifestFlags) =>
      (await import('./manifests.js')).manifestsCommand(what, args, flags),
    );

  command(
    'chart',
    'write a Helm chart that deploys an operator',
    'kubeloop chart ./greeter.ts chart --image registry.example.com/greeter:1.0',
  )
    .argument('<what>', whatHelp)
    .argument('<folder>', 'where to write it; files that were edited are kept')
    .argument('[flags...]', 'after --, default flags for "kubeloop run"')
    .option('--image <image>', 'the default of the value "image"')
    .option('--replicas <count>', 'the default of the value "replicas"')
    .option('--shard', 'as for manifests')
    .option('--metrics-secure', 'as for manifests')
    .option('--webhook-cert-secret <name>', 'as for manifests')
    .action(async (what: string, folder: string, args: string[], flags: ChartFlags) =>
      (await import('./chart/command.js')).chartCommand(what, folder, args, flags),
    );

  command(
    'explain',
    'ask a running operator why an object ran, and what it depends on',
    'kubeloop explain greeting/hello -n default',
  )
    .argument('<kind/name>', 'an object that is reconciled, or one that is read or written')
    .argument('[name]', 'for KIND NAME, as kubectl also takes it')
    .option('-n, --namespace <name>', 'default: any')
    .option('--cluster <name>', 'a member, or "" for the hub (default: any)')
    .option('--controller <name>', 'default: all')
    .option('--runs <count>', 'how many of the last runs to show, up to 10 (default: 5)')
    .option('--all', 'print long lists whole')
    .option('--address <host:port>', "the operator's inspector (default: 127.0.0.1:8082)")
    .option('-o, --output <format>', 'text or json')
    .action(async (subject: string, name: string | undefined, flags: ExplainFlags) =>
      (await import('./explain/command.js')).explainCommand(subject, name, flags),
    );

  command(
    'types',
    "print typed descriptors for other projects' CRDs",
    'kubeloop types --from-cluster cert-manager.io -o src/cert-manager.ts',
  )
    .argument(
      '[sources...]',
      'CRD files, folders, or - for standard input; in a cluster, CRDs, groups or kinds (default: all)',
    )
    .option('-o, --output <file>', 'write this .ts file, in place of standard output')
    .option('-R, --recursive', 'read the folders inside folders')
    .option('--from-cluster', "read the current context's cluster, in place of files")
    .option('--kubeconfig <file>', 'read the cluster of this kubeconfig')
    .option('--context <name>', 'read the cluster of this context')
    .action(async (sources: string[], flags: TypesFlags) =>
      (await import('./types/command.js')).typesCommand(sources, flags),
    );

  command(
    'status',
    'show whether objects are ready, or wait until they are',
    'kubectl apply -f app/ && kubeloop status -f app/ --wait --timeout 2m',
  )
    .argument('[name]', 'a ResourceGroup, in place of -f')
    .option(
      '-f, --filename <path>',
      'a file, a folder, or - for standard input; may be repeated',
      (path: string, earlier: string[] | undefined) => [...(earlier ?? []), path],
    )
    .option('-R, --recursive', 'read the folders inside folders')
    .option('-n, --namespace <name>', "for what names none (default: the context's)")
    .option('--wait', 'exit 0 when all are Current, 1 at the first Failed or at the timeout')
    .option('--watch', 'show changes until interrupted')
    .option('--timeout <duration>', 'such as 90s; 0 looks once (default with --wait: 5m)')
    .option('-o, --output <format>', 'text or json')
    .option('--status-rules <file>', 'a YAML file of rules that judge kinds')
    .option('--kstatus-only', 'judge as kstatus does, with no conventions or built-in rules')
    .option('--wait-for-jobs', 'a Job is InProgress until it ends')
    .option('--wait-for-first-status', 'a custom resource with no status is InProgress at any age')
    .option(
      '--check-condition-generation',
      'your rules and --kstatus-only also distrust an outdated condition',
    )
    .option('--kubeconfig <file>', "default: KUBECONFIG, the Pod's account, ~/.kube/config")
    .option('--context <name>', 'the kubeconfig context, in place of the current one')
    .action(async (name: string | undefined, flags: StatusFlags) =>
      (await import('./status/command.js')).statusCommand(name, flags),
    );

  // Like `run`, it reads its own arguments.
  command('fed', 'manage a federation', 'kubeloop fed status').argument('<command>');

  command(
    'populate',
    "fill a folder or a device from a URL, S3 or a registry, as the populator's Pods do",
    'kubeloop populate http --url https://example.com/site.tar.gz --folder ./site',
  )
    .argument('<protocol>', 'http, s3 or oci')
    .option('--folder <path>', 'the folder to fill; it must be empty')
    .option('--clean', 'delete all that is in the folder first')
    .option('--device <path>', 'the block device to fill, in place of a folder')
    .option('--url <url>', 'http: what to fetch (default: $KUBELOOP_POPULATE_URL)')
    .option('--endpoint <url>', 's3: the store (default: Amazon S3)')
    .option('--region <name>', 's3: the region (default: us-east-1)')
    .option('--bucket <name>', 's3: the bucket')
    .option('--key <key>', 's3: one object')
    .option('--prefix <prefix>', 's3: a folder of objects')
    .option('--addressing <where>', "s3: host or path, for the bucket's name")
    .option('--image <reference>', 'oci: an image or an artifact, by tag or digest')
    .option('--platform <os/arch>', "oci: which image of an index (default: this machine's)")
    .option('--plain-http', 'oci: the registry has no TLS')
    .option('--secret-dir <path>', 'a file for each header or AWS_ variable, or .dockerconfigjson')
    .option('--sha256 <hex>', 'the checksum of what is fetched')
    .option(
      '--format <format>',
      'file, tar, zip, raw, qcow2, vmdk, vhd, vhdx or vdi (default: detected)',
    )
    .option('--file-name <path>', 'for a file: its path in the folder')
    .option('--max-bytes <count>', 'refuse larger content')
    .option('--retries <count>', 'tries in a row that may bring nothing', '5')
    .option('--stall-timeout <duration>', 'the silence that counts as a broken connection', '60s')
    .option('--message-file <path>', 'also write the cause of a failure here')
    .action(async (protocol: string, flags: PopulateFlags) =>
      (await import('./populate/command.js')).populateCommand(protocol, flags),
    );

  command(
    'render',
    'print what templates would create for a namespace or a workspace',
    'kubeloop render quotas.yaml --namespace acme --label tier=gold --dry-run=server',
  )
    .argument('<files...>', 'InitTemplates, or the text of a template; - for standard input')
    .option('-n, --namespace <name>', 'for this namespace: .Namespace')
    .option('--label <key=value>', 'one of its .Labels; repeatable', repeated)
    .option('--annotation <key=value>', 'one of its .Annotations; repeatable', repeated)
    .option('--cluster-path <path>', 'for this workspace: .ClusterPath')
    .option('--cluster-name <name>', 'its .ClusterName (default: 16 zeros)')
    .option('--values <file>', 'the whole context, as YAML or JSON')
    .option('--dry-run <where>', '"server" also has a server validate each object')
    .option('--kubeconfig <path>', 'for --dry-run=server')
    .option('--context <name>', 'the kubeconfig context')
    .action(async (files: string[], flags: RenderFlags) =>
      (await import('./render/command.js')).renderCommand(files, flags),
    );

  command(
    'demo',
    'show the bundled controllers at work on a local hub and two members',
    'kubeloop demo --keep',
  )
    .option('--keep', 'leave the clusters and the inspector up until Ctrl-C')
    .option('--in-memory', 'use in-memory clusters, in place of real control planes')
    .option('--verbose', "show the operators' logs")
    .option('--timeout <duration>', 'how long each check may wait', '60s')
    .action(async (flags: DemoFlags) => (await import('./demo/command.js')).demoCommand(flags));

  return program;
}
