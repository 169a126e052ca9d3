import { execFile } from 'node:child_process';
import {
  appendFileSync,
  existsSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { createClient } from 'kubeloop';
import { startCluster } from 'kubeloop/testing';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { inClusterConnection } from '../../src/client/kubeconfig/in-cluster.js';
import { createAuthority, issueCertificate } from '../../src/support/certificates.js';
import { systemClock } from '../../src/support/clock.js';
import {
  base64,
  certificateEntry,
  clusterEntry,
  failureOf,
  kubeconfigOf,
  nameOf,
  open,
  scratch,
  userOf,
} from './support.js';

const v1 = 'client.authentication.k8s.io/v1';
const v1beta1 = 'client.authentication.k8s.io/v1beta1';
let cluster, admin, authority, home;

const certificateFor = (commonName) =>
  issueCertificate(authority, { commonName, organizations: ['system:masters'], usage: 'client' });

beforeAll(async () => {
  home = mkdtempSync(join(tmpdir(), 'kubeloop-login-'));
  const tokens = join(home, 'tokens.csv');
  writeFileSync(tokens, ['ann', 'bob'].map((name) => `hush-${name},${name},${name}\n`).join(''));
  cluster = await startCluster({ apiServerFlags: [`--token-auth-file=${tokens}`] });
  admin = createClient({ kubeconfig: cluster.kubeconfig });

  // The server follows its file of client authorities.
  authority = await createAuthority({ commonName: 'people' });
  appendFileSync(join(dirname(cluster.kubeconfig), 'ca.crt'), authority.certificate);
  const connection = { ...cluster.connection, credentials: await certificateFor('first') };
  await vi.waitFor(async () => {
    const client = createClient({ connection });
    await userOf(client).finally(() => client.close());
  }, 90_000);
});

afterAll(async () => {
  admin?.close();
  await cluster?.stop();
  rmSync(home, { recursive: true, force: true });
});

afterEach(() => void vi.restoreAllMocks());

function signIn(user, { folder = scratch(), clusterFields = {}, timeouts = {} } = {}) {
  const config = kubeconfigOf({ ...clusterEntry(cluster), ...clusterFields }, user);
  return open({ kubeconfig: folder.write('config', config), timeouts });
}

function skipAhead(ms) {
  const [steady, wall] = [systemClock.now.bind(systemClock), Date.now()];
  const ahead = steady() + ms - performance.now();
  vi.spyOn(systemClock, 'now').mockImplementation(() => performance.now() + ahead);
  vi.spyOn(Date, 'now').mockReturnValue(wall + ms);
}

const together = (count, call) => Promise.all(Array.from({ length: count }, call));

describe('token files', () => {
  test('one is found beside its kubeconfig, and read again within a minute', async () => {
    const folder = scratch();
    folder.write('token', '\ufeffhush-ann\r\n');
    const client = signIn({ tokenFile: 'token' }, { folder });
    expect(await nameOf(client)).toBe('ann');
    folder.write('token', 'hush-bob');
    expect(await nameOf(client)).toBe('ann');
    skipAhead(60_000);
    expect(await nameOf(client)).toBe('bob');
  });

  test('a 401 has it read at once', async () => {
    const folder = scratch();
    const client = signIn({ tokenFile: folder.write('token', 'hush-stale') }, { folder });
    expect(await failureOf(userOf(client))).toMatch(/401|Unauthorized/i);
    folder.write('token', 'hush-ann');
    expect(await together(20, () => nameOf(client))).toEqual(Array(20).fill('ann'));
  });

  test('one that turns bad leaves the last token in use until it is mended', async () => {
    const folder = scratch();
    const client = signIn({ tokenFile: folder.write('token', 'hush-ann') }, { folder });
    await userOf(client);
    folder.write('token', '');
    skipAhead(60_000);
    expect(await nameOf(client)).toBe('ann');
    expect(client.lines).toEqual([expect.stringMatching(/keeping the previous.*token is empty/)]);
    folder.write('token', 'hush-bob');
    skipAhead(6000);
    expect(await nameOf(client)).toBe('bob');
  });

  test('the file wins over a token beside it, which serves while the file is missing', async () => {
    const folder = scratch();
    const user = { token: 'hush-ann', tokenFile: 'token' };
    expect(await nameOf(signIn(user, { folder }))).toBe('ann');
    folder.write('token', 'hush-bob');
    expect(await nameOf(signIn(user, { folder }))).toBe('bob');
  });

  test.each([
    [undefined, /token file .*token: it does not exist/],
    [' \n', /token is empty/],
    ['hush-ann\nx-injected: 1', /has a line break/],
  ])('a file that holds %j is named in the error', async (content, expected) => {
    const folder = scratch();
    if (content) folder.write('token', content);
    expect(await failureOf(userOf(signIn({ tokenFile: 'token' }, { folder })))).toMatch(expected);
  });

  test("no request fails while a Pod's token is replaced and the old one revoked", async () => {
    const base = '/api/v1/namespaces/default';
    const post = (path, body) => admin.request(`${base}/${path}`, { method: 'POST', body });
    const tokenOf = async (name) => {
      await post('serviceaccounts', { metadata: { name } });
      return (await post(`serviceaccounts/${name}/token`, { spec: {} })).status.token;
    };
    const folder = scratch();
    folder.write('token', await tokenOf('old'));
    folder.write('ca.crt', cluster.connection.tls.ca);
    folder.write('namespace', 'team\n');
    const { hostname, port } = new URL(cluster.connection.server);
    const env = { KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port };
    const connection = await inClusterConnection(env, folder.path);
    expect(connection).toMatchObject({ namespace: 'team' });
    const client = open({ connection, rateLimit: { qps: 100, burst: 8 } });
    expect(await nameOf(client)).toBe('system:serviceaccount:default:old');

    // The server remembers a good token for ten seconds. Then each caller meets the 401.
    const started = performance.now();
    const load = together(8, async () => {
      while (!(await nameOf(client)).endsWith(':new'));
    });
    folder.write('token', await tokenOf('new'));
    await admin.request(`${base}/serviceaccounts/old`, { method: 'DELETE' });
    await load;
    expect(performance.now() - started, 'sooner than the periodic read').toBeLessThan(45_000);
  });
});

describe('client certificates', () => {
  test('files are followed, a half-written pair is passed over, and a watch lives on', async () => {
    const folder = scratch();
    const [first, second] = await Promise.all(['carol', 'dave'].map(certificateFor));
    folder.write('tls.crt', first!.certificate.replaceAll('\n', '\r\n'));
    folder.write('tls.key', first!.key);
    const client = signIn(
      { 'client-certificate': 'tls.crt', 'client-key': 'tls.key' },
      { folder, timeouts: { pingInterval: 100, ping: 2000 } },
    );
    expect(await nameOf(client)).toBe('carol');
    const namespaces = await client.kind({ group: '', kind: 'Namespace' });
    const { metadata } = await admin.request('/api/v1/namespaces');
    const create = (name) => admin.create(namespaces, { metadata: { name } });
    const watch = client.watch(namespaces!, { resourceVersion: metadata.resourceVersion });
    const events = watch[Symbol.asyncIterator]();
    await create('before');
    expect((await events.next()).value.object.metadata.name).toBe('before');

    folder.write('tls.crt', second!.certificate);
    skipAhead(60_000);
    expect(await nameOf(client)).toBe('carol');
    expect(client.lines.join()).toMatch(/does not match its key/);
    folder.write('tls.key', second!.key);
    skipAhead(6000);
    expect(await together(10, () => nameOf(client))).toEqual(Array(10).fill('dave'));
    // The server ends this watch after longer than it takes to judge the old connection stalled.
    const query = { watch: 'true', timeoutSeconds: '3', fieldSelector: 'metadata.name=none' };
    await admin.request('/api/v1/namespaces', { query });
    await create('after');
    expect((await events.next()).value.object.metadata.name).toBe('after');
  });

  test('a bad pair is explained', async () => {
    const [pair, other] = await Promise.all(['erin', 'frank'].map(certificateFor));
    const attempt = (change) => failureOf(userOf(signIn(certificateEntry({ ...pair, ...change }))));
    expect(await attempt({ key: other!.key })).toMatch(/does not match its key/);
    expect(await attempt({ key: 'hush' })).toMatch(/not an unencrypted PEM private key/);
    expect(await attempt({ certificate: 'hush' })).toMatch(/not a PEM certificate/);
  });
});

describe('exec plugins', () => {
  /** A plugin that gives the statuses in turn, repeats the last, and keeps a record of its runs. */
  function withPlugin(statuses, exec = {}, clusterFields = {}) {
    const folder = scratch();
    const record = join(folder.path, 'runs');
    const runs = () => readFileSync(record, 'utf8').trim().split('\n').map(parse);
    const parse = (line) => JSON.parse(line);
    folder.write(
      'bin/plugin.cjs',
      `#!${process.execPath}
      const fs = require('node:fs'), record = ${JSON.stringify(record)};
      const info = JSON.parse(process.env.KUBERNETES_EXEC_INFO), { PROFILE, PATH } = process.env;
      fs.appendFileSync(record, JSON.stringify({ info, args: process.argv.slice(2), PROFILE, PATH }) + '\\n');
      const status = ${JSON.stringify(statuses)}.slice(0, fs.readFileSync(record, 'utf8').split('\\n').length - 1).at(-1);
      console.log(JSON.stringify({ kind: 'ExecCredential', apiVersion: info.apiVersion, spec: {}, status }, null, 2));`,
      0o700,
    );
    const user = { exec: { apiVersion: v1beta1, command: './bin/plugin.cjs', ...exec } };
    return { client: signIn(user, { folder, clusterFields }), runs };
  }

  function withScript(script, exec = {}) {
    const folder = scratch();
    const command = folder.write('login.sh', `#!/bin/sh\ncd "${folder.path}"\n${script}\n`, 0o700);
    const credentials = { exec: { apiVersion: v1beta1, command, ...exec } };
    const client = open({ connection: { ...cluster.connection, credentials } });
    const pid = () => Number(/^\d+\n$/.exec(readFileSync(join(folder.path, 'pid'), 'utf8'))![0]);
    return { client, pid };
  }

  const inMinutes = (count) => new Date(Date.now() + count * 60_000).toISOString();
  const printing = (status, more = {}) =>
    `echo '${JSON.stringify({ kind: 'ExecCredential', apiVersion: v1beta1, status, ...more })}'`;

  function isRunning(pid) {
    try {
      process.kill(pid, 0);
      // An orphan that has ended stays in the table until something reaps it.
      return !existsSync('/proc') || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
    } catch {
      return false;
    }
  }

  test('EKS style: one run for many requests, and another as the token expires', async () => {
    const args = ['eks', 'get-token', '--cluster-name', 'a b; $(echo c)'];
    const { client, runs } = withPlugin(
      [{ token: 'hush-ann', expirationTimestamp: inMinutes(14) }, { token: 'hush-bob' }],
      { args, env: [{ name: 'PROFILE', value: 'prod' }] },
    );
    expect(await together(10, () => nameOf(client))).toEqual(Array(10).fill('ann'));
    skipAhead(13 * 60_000);
    expect(await nameOf(client)).toBe('ann');
    const info = { kind: 'ExecCredential', apiVersion: v1beta1, spec: { interactive: false } };
    expect(runs()).toEqual([{ info, args, PROFILE: 'prod', PATH: process.env.PATH }]);
    skipAhead(60_000);
    expect(await together(10, () => nameOf(client))).toEqual(Array(10).fill('bob'));
    expect(runs()).toHaveLength(2);
  });

  test('GKE style: the plugin is told about the cluster', async () => {
    const extension = { audience: 'east' };
    const { client, runs } = withPlugin(
      [{ token: 'hush-ann' }],
      { apiVersion: v1, interactiveMode: 'IfAvailable', provideClusterInfo: true },
      {
        'tls-server-name': 'localhost',
        extensions: [{ name: 'client.authentication.k8s.io/exec', extension }],
      },
    );
    expect(await nameOf(client)).toBe('ann');
    expect(runs()[0].info.spec.cluster).toEqual({
      server: cluster.connection.server,
      'tls-server-name': 'localhost',
      'certificate-authority-data': base64(cluster.connection.tls.ca),
      config: extension,
    });
  });

  test('AKS style: a token that is refused before its time costs one more run', async () => {
    const { client, runs } = withPlugin(
      [{ token: 'hush-revoked', expirationTimestamp: inMinutes(60) }, { token: 'hush-ann' }],
      { env: null, args: ['get-token', '--login', 'azurecli'], provideClusterInfo: false },
    );
    expect(await together(30, () => nameOf(client))).toEqual(Array(30).fill('ann'));
    expect(runs()).toHaveLength(2);
  });

  test('a token that is always refused ends in the 401, after one more run', async () => {
    const { client, runs } = withPlugin([{ token: 'hush-revoked' }]);
    expect(await failureOf(userOf(client))).toMatch(/401|Unauthorized/i);
    expect(runs()).toHaveLength(2);
  });

  test('a new certificate moves requests to a new connection', async () => {
    const status = async (name, minutes) => {
      const { certificate: clientCertificateData, key: clientKeyData } = await certificateFor(name);
      return { clientCertificateData, clientKeyData, expirationTimestamp: inMinutes(minutes) };
    };
    const { client } = withPlugin([await status('grace', 5), await status('heidi', 60)]);
    expect(await nameOf(client)).toBe('grace');
    skipAhead(5 * 60_000);
    expect(await nameOf(client)).toBe('heidi');
  });

  test('two kubeconfigs with the same names keep their tokens apart', async () => {
    const clients = ['ann', 'bob'].map((name) => withPlugin([{ token: `hush-${name}` }]).client);
    expect(await Promise.all([...clients, ...clients].map(nameOf))).toEqual(
      'ann bob ann bob'.split(' '),
    );
  });

  test('a stored credential makes the plugin needless', async () => {
    const exec = { apiVersion: v1beta1, command: './absent' };
    expect(await nameOf(signIn({ token: 'hush-ann', exec }))).toBe('ann');
  });

  test('a missing plugin is named, with its install hint', async () => {
    const exec = { apiVersion: v1beta1, command: 'no-such-login', installHint: 'Get it\n  here.' };
    expect(await failureOf(userOf(signIn({ exec })))).toMatch(
      /exec plugin "no-such-login" was not found; Get it here\.$/,
    );
  });

  test.each([
    ['prose', 'echo "token: [hush"', /something other than an ExecCredential/],
    ['a bare token', 'echo hush-ann', /something other than an ExecCredential/],
    ['null', 'echo null', /something other than an ExecCredential/],
    ['nothing', 'true', /printed nothing/],
    ['a failure', `${printing({ token: 'hush-ann' })}; exit 3`, /exit code 3/],
    ['a crash', 'kill -9 $$', /ended by SIGKILL/],
    ['a flood', 'yes hush', /more than 1 MiB/],
    ['no status', printing(undefined), /neither a token nor/],
    ['a token of the wrong type', printing({ token: ['hush'] }), /token that is not a string/],
    ['a token that is not ASCII', printing({ token: 'hush€' }), /one line of ASCII/],
    ['half a pair', printing({ clientKeyData: 'hush' }), /only one of/],
    ['a bad time', printing({ token: 'hush', expirationTimestamp: '12' }), /RFC 3339/],
    ['another version', printing({ token: 'hush' }, { apiVersion: v1 }), /change apiVersion/],
  ])('%s is reported with the name and without the output', async (_what, script, expected) => {
    const { client } = withScript(script);
    const message = await failureOf(userOf(client));
    expect(message).toMatch(expected);
    expect(message).toContain('login.sh');
    expect(client.lines.join()).not.toContain('hush');
  });

  test('a failure is not remembered', async () => {
    const { client } = withScript(
      `[ -f ran ] || { touch ran; exit 1; }; ${printing({ token: 'hush-ann' })}`,
    );
    await failureOf(userOf(client));
    expect(await nameOf(client)).toBe('ann');
  });

  test('an answer in YAML is taken', async () => {
    const yaml = `apiVersion: ${v1beta1}\nkind: ExecCredential\nstatus:\n  token: hush-ann`;
    expect(await nameOf(withScript(`echo '${yaml}'`).client)).toBe('ann');
  });

  test('a daemon that the plugin leaves behind is neither awaited nor ended', async () => {
    const { client, pid } = withScript(
      `sleep 100 2>/dev/null & echo $! >pid; ${printing({ token: 'hush-ann' })}`,
    );
    expect(await nameOf(client)).toBe('ann');
    expect(isRunning(pid())).toBe(true);
    process.kill(pid());
  });

  test('a plugin that hangs is named, and ended with its children', async () => {
    const { client, pid } = withScript('sleep 100 & echo $! >pid; wait', { timeout: 1500 });
    expect(await failureOf(userOf(client))).toMatch(/login\.sh" did not finish within 1\.5 s/);
    await expect.poll(() => isRunning(pid())).toBe(false);
  });

  test('a caller can stop waiting for a plugin, and closing the client ends it', async () => {
    const { client, pid } = withScript('echo $$ >pid; exec sleep 100');
    const caller = new AbortController();
    const request = client.request('/version', { signal: caller.signal });
    await expect.poll(pid).toBeGreaterThan(0);
    caller.abort(new Error('enough'));
    await expect(request).rejects.toThrow('enough');
    expect(isRunning(pid())).toBe(true);
    client.close();
    await expect.poll(() => isRunning(pid())).toBe(false);
  });

  test('a script of the built package reads its kubeconfig from standard input, shows what the plugin says, and exits', async () => {
    const folder = scratch();
    const script = `#!/bin/sh\necho 'Open the browser' >&2\n${printing({ token: 'hush-ann', expirationTimestamp: inMinutes(9) })}`;
    const exec = { apiVersion: v1beta1, command: folder.write('login.sh', script, 0o700) };
    const program = `
      const { createClient } = await import(${JSON.stringify(new URL('../../dist/index.js', import.meta.url))});
      console.log((await createClient({ kubeconfig: '/dev/stdin' }).request('/version')).major);`;
    const run = promisify(execFile)(process.execPath, ['--input-type=module', '-e', program], {
      timeout: 25_000,
    });
    run.child.stdin!.end(JSON.stringify(kubeconfigOf(clusterEntry(cluster), { exec })));
    expect(await run).toEqual({ stdout: '1\n', stderr: 'Open the browser\n' });
  });

  test('a plugin that needs a terminal says so', async () => {
    const { client } = withScript('true', { interactiveMode: 'Always' });
    expect(await failureOf(userOf(client))).toMatch(/standard input is not a terminal/);
  });
});

describe('impersonation', () => {
  const as = (fields) => signIn({ ...certificateEntry(cluster.connection.credentials), ...fields });

  test('the user, uid, groups and extras all arrive as they were written', async () => {
    const groups = ['dev, ops', '開発', 'x: y'];
    const extra = { 'example.com/why ö%': ['a', 'b,c'], scopes: ['view'] };
    const client = as({ as: 'Zoë 😀', 'as-uid': '7', 'as-groups': groups, 'as-user-extra': extra });
    expect(await userOf(client)).toEqual({
      username: 'Zoë 😀',
      uid: '7',
      groups: [...groups, 'system:authenticated'],
      extra,
    });
  });

  test.each([
    { as: 'ann\r\nimpersonate-group: system:masters' },
    { as: ' ann' },
    { as: 'ann', 'as-groups': [''] },
    { as: 'ann', 'as-user-extra': { why: ['a\nb'] } },
  ])('%j is refused', async (fields) => {
    expect(await failureOf(userOf(as(fields)))).toMatch(/cannot impersonate/);
  });
});
