import { execFile, execFileSync } from 'node:child_process';
import { createWriteStream, mkdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import fc from 'fast-check';
import { startCluster } from 'kubeloop/testing';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { connectionOf, contextNames } from '../../src/client/kubeconfig/context.js';
import { inClusterConnection } from '../../src/client/kubeconfig/in-cluster.js';
import { loadConnection } from '../../src/client/kubeconfig/load.js';
import { parseKubeconfig } from '../../src/client/kubeconfig/parse.js';
import { stringifyYaml } from '../../src/objects/yaml.js';
import { createAuthority, issueCertificate } from '../../src/support/certificates.js';
import { KubeloopError } from '../../src/support/errors.js';
import { httpProxy, socksProxy } from './proxies.js';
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

let cluster;
beforeAll(async () => void (cluster = await startCluster()));
afterAll(() => cluster?.stop());
afterEach(() => void vi.unstubAllEnvs());

const adminConfig = (clusterFields = {}, userFields = {}) =>
  kubeconfigOf(
    { ...clusterEntry(cluster), ...clusterFields },
    { ...certificateEntry(cluster.connection.credentials), ...userFields },
  );
const openConfig = (content) => open({ kubeconfig: scratch().write('config', content) });

async function kubectl(KUBECONFIG, ...args) {
  const env = { KUBECONFIG, HOME: scratch().path };
  const { stdout } = await promisify(execFile)(cluster.kubectl, [...args, '-ojson'], { env });
  return JSON.parse(stdout);
}

describe('finding it', () => {
  test('a list of files signs in as kubectl does, with paths from the file that has them', async () => {
    const folder = scratch();
    const { server, tls, credentials } = cluster.connection;
    folder.write('a/ca.crt', tls.ca);
    folder.write('b/pki/tls.crt', credentials.certificate);
    folder.write('b/pki/tls.key', credentials.key);
    const user = { 'client-certificate': 'pki/tls.crt', 'client-key': '../b/pki/tls.key' };
    const list = [
      join(folder.path, 'absent'),
      folder.write('empty', ''),
      folder.write('a/config', {
        clusters: [{ name: 'east', cluster: { server, 'certificate-authority': 'ca.crt' } }],
      }),
      '',
      folder.write(
        'b/config',
        kubeconfigOf({ server, 'tls-server-name': 'wrong' }, { ...user, as: 'ann', 'as-uid': '1' }),
      ),
      folder.write('c/config', {
        ...adminConfig({}, { 'as-groups': ['x'] }),
        'current-context': 'c',
      }),
    ].join(delimiter);
    vi.stubEnv('KUBECONFIG', list);
    const ours = await userOf(open({}));
    expect(ours).toMatchObject({ username: 'ann', uid: '1' });
    expect(ours).toEqual((await kubectl(list, 'auth', 'whoami')).status.userInfo);
  });

  test('any list of files merges as in kubectl', async () => {
    const name = fc.constantFrom('a', 'b', '__proto__');
    const maybe = (value) => fc.option(value, { nil: undefined, freq: 2 });
    const word = fc.stringMatching(/^[a-z]{4}$/);
    const section = (kind, fields) =>
      fc.uniqueArray(fc.record({ name, [kind]: fc.record(fields) }), {
        selector: (entry) => entry.name,
        minLength: 2,
      });
    const file = fc.record({
      'current-context': maybe(name),
      contexts: section('context', { cluster: name, user: name, namespace: maybe(word) }),
      users: section('user', { token: maybe(word), as: maybe(word) }),
      clusters: section('cluster', {
        server: word.map((path) => `${cluster.connection.server}/${path}`),
        'tls-server-name': maybe(word),
      }),
    });
    let usable = 0;
    const property = fc.asyncProperty(fc.tuple(file, file, file), async (files) => {
      const folder = scratch();
      const KUBECONFIG = files.map((it, index) => folder.write(`${index}`, it)).join(delimiter);
      const [ours, theirs] = await Promise.all([
        loadConnection({ env: { KUBECONFIG } }).catch(() => undefined),
        kubectl(KUBECONFIG, 'config', 'view', '--minify', '--raw').catch(() => undefined),
      ]);
      expect(Boolean(ours)).toBe(Boolean(theirs));
      if (!theirs) return;
      usable++;
      expect([ours?.server, ours?.tls?.serverName, ours?.namespace]).toEqual([
        theirs.clusters[0].cluster.server,
        theirs.clusters[0].cluster['tls-server-name'],
        theirs.contexts[0].context.namespace,
      ]);
      const { token, as } = theirs.users[0].user;
      expect([ours?.credentials?.token, ours?.impersonate?.user]).toEqual([token, as]);
    });
    await fc.assert(property, { numRuns: 20 });
    expect(usable).toBeGreaterThan(5);
  });

  test('a path comes before KUBECONFIG, and that before the home folder', async () => {
    const folder = scratch();
    const save = (path, namespace) =>
      folder.write(path, kubeconfigOf(clusterEntry(cluster), {}, { namespace }));
    save('.kube/config', 'home');
    const env = { HOME: folder.path, KUBECONFIG: save('listed', 'listed') };
    const namespace = async (options) => (await loadConnection(options)).namespace;
    expect(await namespace({ env, kubeconfig: save('given', 'given') })).toBe('given');
    expect(await namespace({ env })).toBe('listed');
    expect(await namespace({ env: { ...env, KUBECONFIG: '' } })).toBe('home');
  });

  test('with none, the error lists the places tried', async () => {
    const { path } = scratch();
    expect(await failureOf(loadConnection({ env: { HOME: path } }))).toBe(
      `found no kubeconfig: tried KUBECONFIG (not set), the in-cluster account (KUBERNETES_SERVICE_HOST is not set), ${path}/.kube/config (does not exist); pass --kubeconfig or set KUBECONFIG to the path of one`,
    );
    const KUBECONFIG = [`${path}/a`, `${path}/b`].join(delimiter);
    expect(await failureOf(loadConnection({ env: { KUBECONFIG } }))).toContain(
      `${path}/a (does not exist), ${path}/b (does not exist)`,
    );
  });

  test("a Pod's account needs its token, and may have an IPv6 server", async () => {
    const folder = scratch();
    const env = { KUBERNETES_SERVICE_HOST: '::1', KUBERNETES_SERVICE_PORT: '6443' };
    expect(await inClusterConnection(env, folder.path)).toMatch(/automountServiceAccountToken/);
    folder.write('token', 'hush');
    expect(await inClusterConnection({ ...env, POD_NAMESPACE: 'own' }, folder.path)).toMatchObject({
      server: 'https://[::1]:6443',
      namespace: 'own',
    });
  });

  test('a pipe will do', async () => {
    const kubeconfig = join(scratch().path, 'pipe');
    execFileSync('mkfifo', [kubeconfig]);
    createWriteStream(kubeconfig).end(JSON.stringify(adminConfig()));
    expect(await nameOf(open({ kubeconfig }))).toBe('admin');
  });

  test('a path that gives no kubeconfig is explained', async () => {
    const folder = scratch();
    mkdirSync(join(folder.path, 'folder'));
    const attempt = (kubeconfig) => failureOf(userOf(open({ kubeconfig })));
    expect(await attempt(join(folder.path, 'absent'))).toMatch(/absent: it does not exist/);
    expect(await attempt(join(folder.path, 'folder'))).toMatch(/it is a directory/);
    expect(await attempt(folder.write('big', Buffer.alloc(33 * 2 ** 20)))).toMatch(/32 MiB/);
    expect(await attempt('users:\n- token: hush')).toMatch(/given as text/);
    vi.stubEnv('KUBECONFIG', 'users:\n- user:\n    token: hush');
    expect(await attempt(undefined)).toMatch(/given as text/);
  });
});

describe('reading it', () => {
  test.each<[string, (yaml: string) => string | Buffer]>([
    ['CRLF and a byte order mark', (yaml) => `\ufeff${yaml.replaceAll('\n', '\r\n')}`],
    ['UTF-16', (yaml) => Buffer.from(`\ufeff${yaml}`, 'utf16le')],
    ['comments and empty documents', (yaml) => `# mine\n---\n${yaml}---\n# end\n`],
    ['JSON with a byte order mark', () => `\ufeff${JSON.stringify(adminConfig(), null, '\t')}`],
    ['no kind, and unknown fields', (yaml) => yaml.replace('kind: Config', 'preferences: {}')],
    ['wrapped base64', (yaml) => yaml.replace(/data: (.{64})/g, 'data: |\n        $1\n        ')],
    ['a server with no scheme', (yaml) => yaml.replace('https://', '')],
    ['a server with a slash', (yaml) => yaml.replace(/https:[^\s"]+/, '$&/')],
    ['a broken user that is not used', (yaml) => `${yaml}  - {name: x, user: {exec: {}}}\n`],
  ])('%s', async (_what, change) => {
    const yaml = stringifyYaml([adminConfig()]);
    expect(change(yaml)).not.toBe(yaml);
    expect(await nameOf(openConfig(change(yaml)))).toBe('admin');
  });

  const server = 'https://127.0.0.1:1';
  const withCluster = (fields) => kubeconfigOf({ server, ...fields });
  const withUser = (fields) => kubeconfigOf({ server }, fields);
  const sound = withUser({});
  const ca = { 'certificate-authority-data': base64('hush') };
  const v1 = 'client.authentication.k8s.io/v1';

  test.each([
    ['', /defines no context/],
    ['users:\n- user:\n    token: "hush\n', /line \d: not valid YAML/],
    ['{"users": [{"user": {"token": "hush"', /line 1/],
    [base64('hush'), /must be a mapping/],
    ['a: 1\n---\nb: 2', /2 YAML documents/],
    [{ kind: 'Secret' }, /kind must be exactly Config/],
    [{ clusters: { east: {} } }, /clusters must be a list/],
    [{ ...sound, users: [...sound.users, ...sound.users] }, /users\[1\]\.name repeats "me"/],
    [{ ...sound, 'current-context': '' }, /no current-context; its contexts are here/],
    [{ ...sound, 'current-context': 'a\nb' }, /no context "a\\nb"; its contexts are here/],
    [{ ...sound, clusters: null }, /no cluster "east"/],
    [{ ...sound, users: [] }, /no user "me"/],
    [withCluster({ server: '' }), /cluster "east" has no server/],
    [withCluster({ server: 'ftp://me:hush@host' }), /not an http or https URL/],
    [withCluster({ 'proxy-url': 'ftp://me:hush@host' }), /proxy-url that is not/],
    [withCluster({ 'certificate-authority-data': '--hush--' }), /data is not base64/],
    [withCluster({ ...ca, 'certificate-authority': 'ca' }), /both certificate-authority and/],
    [withCluster({ ...ca, 'insecure-skip-tls-verify': true }), /and insecure-skip-tls-verify/],
    [withCluster({ 'insecure-skip-tls-verify': 'false' }), /must be true or false/],
    [withUser({ token: ['hush'] }), /users\[0\]\.user\.token must be a string/],
    [withUser({ token: 'hush', password: 'hush' }), /both a token and a username/],
    [withUser({ 'client-certificate': 'tls.crt' }), /certificate but no key/],
    [withUser({ 'as-groups': ['dev'] }), /no user to impersonate/],
    [withUser({ 'auth-provider': { name: 'gcp' } }), /"gcp".*exec plugin/],
    [withUser({ exec: { apiVersion: v1, command: 'x' } }), /interactiveMode/],
    [withUser({ exec: { apiVersion: `${v1}alpha1`, command: 'x' } }), /apiVersion .*v1alpha1/],
  ])('malformed case %# is explained', async (content, expected) => {
    const kubeconfig = scratch().write('config', content);
    const message = await failureOf(loadConnection({ kubeconfig }));
    expect(message).toMatch(expected);
    expect(message).toContain(kubeconfig);
  });

  test('a plain http server needs no entry for its user', async () => {
    const config = { ...withCluster({ server: 'http://127.0.0.1:1' }), users: [] };
    const kubeconfig = scratch().write('config', config);
    expect(await loadConnection({ kubeconfig })).toMatchObject({ server: 'http://127.0.0.1:1' });
  });

  test('whatever a field holds, the result is a connection or an explanation', async () => {
    const exec = { apiVersion: v1, command: 'x', args: ['a'], env: [{ name: 'A', value: 'b' }] };
    const full = withUser({ exec: { ...exec, interactiveMode: 'Never' }, as: 'a' });
    Object.assign(full.users[0]!.user, { 'as-groups': ['g'], 'as-user-extra': { k: ['v'] } });
    await fc.assert(
      fc.asyncProperty(fc.nat(31), fc.jsonValue(), async (place, junk) => {
        const text = JSON.stringify(full, (_key, value) => (place-- === 0 ? junk : value));
        try {
          const config = await parseKubeconfig(text, { source: 'x', allowExec: true });
          expect(URL.canParse(connectionOf(config).server)).toBe(true);
        } catch (error) {
          expect(error).toBeInstanceOf(KubeloopError);
        }
      }),
      { numRuns: 500 },
    );
  });

  describe('from a Secret', () => {
    const source = 'in Secret fleet/east';

    test('one that holds all it needs is taken', async () => {
      const config = await parseKubeconfig(stringifyYaml([adminConfig()]), { source });
      expect(contextNames(config)).toEqual(['here']);
      expect(await nameOf(open({ connection: connectionOf(config) }))).toBe('admin');
    });

    test.each([
      ['exec', withUser({ exec: { command: 'login' } }), 'allowExec', 'allowFiles'],
      ['auth-provider', withUser({ 'auth-provider': { name: 'gcp' } }), 'allowExec', 'allowFiles'],
      ['tokenFile', withUser({ tokenFile: 'token' }), 'allowFiles', 'allowExec'],
      ['client-key', withUser({ 'client-key': 'key' }), 'allowFiles', 'allowExec'],
      ['client-certificate', withUser({ 'client-certificate': 'c' }), 'allowFiles', 'allowExec'],
      ['authority', withCluster({ 'certificate-authority': 'ca' }), 'allowFiles', 'allowExec'],
    ])('%s needs leave', async (field, config, leave, other) => {
      const parse = (options) => parseKubeconfig(JSON.stringify(config), { source, ...options });
      const refusal = new RegExp(`${source}: .*${field} .*untrusted.*${leave}$`);
      expect(await failureOf(parse({}))).toMatch(refusal);
      expect(await failureOf(parse({ [other]: true }))).toMatch(refusal);
      expect(contextNames(await parse({ [leave]: true }))).toEqual(['here']);
    });
  });
});

describe('through a proxy', () => {
  const login = 'me:hush/@ ö';
  const inUrl = `me:${encodeURIComponent('hush/@ ö')}@`;
  // A name in the server's certificate, which only the proxies here can resolve.
  const named = () => `kubernetes.default.svc:${new URL(cluster.connection.server).port}`;
  const via = (proxyUrl, fields = {}) =>
    openConfig(adminConfig({ server: `https://${named()}`, 'proxy-url': proxyUrl, ...fields }));

  describe.each([
    ['http', httpProxy, /407; check the user and password/],
    ['socks5', socksProxy, /Authentication failed/],
  ])('%s', (scheme, start, refusal) => {
    test('the proxy resolves the name, and one tunnel carries many requests', async () => {
      const proxy = await start({ login });
      const client = via(`${scheme}://${inUrl}127.0.0.1:${proxy.port}`);
      const names = await Promise.all(Array.from({ length: 20 }, () => nameOf(client)));
      expect(names).toEqual(Array(20).fill('admin'));
      expect(proxy.asked).toEqual([named()]);
      client.close();
      await expect.poll(() => proxy.sockets.size).toBe(0);
    });

    test('proxy-url holds for loopback too, and over NO_PROXY', async () => {
      vi.stubEnv('NO_PROXY', '*');
      const proxy = await start();
      const { server } = cluster.connection;
      expect(await nameOf(via(`${scheme}://127.0.0.1:${proxy.port}`, { server }))).toBe('admin');
      expect(proxy.asked).toEqual([new URL(server).host]);
    });

    test('a wrong password is explained and not shown', async () => {
      const { port } = await start({ login });
      const message = await failureOf(userOf(via(`${scheme}://me:hush@127.0.0.1:${port}`)));
      expect(message).toContain(`the proxy ${scheme}://127.0.0.1:${port}`);
      expect(message).toMatch(refusal);
    });
  });

  test('https: the proxy is verified too', async () => {
    const authority = await createAuthority({ commonName: 'proxies' });
    const options = { commonName: 'proxy', hosts: ['127.0.0.1'], usage: 'server' } as const;
    const { certificate: cert, key } = await issueCertificate(authority, options);
    const proxy = await httpProxy({ login, tls: { cert, key } });
    const url = `https://${inUrl}127.0.0.1:${proxy.port}`;
    expect(await failureOf(userOf(via(url)))).toMatch(/proxy's certificate is not signed/);
    expect(proxy.asked).toEqual([]);

    const both = base64(cluster.connection.tls.ca + authority.certificate);
    const client = via(url, { 'certificate-authority-data': both });
    expect(await nameOf(client)).toBe('admin');
    expect(await client.request('/openapi/v2')).toHaveProperty('definitions');
    expect(proxy.asked).toEqual([named()]);
    client.close();
    await expect.poll(() => proxy.sockets.size).toBe(0);
  });

  test('HTTPS_PROXY is used, except for loopback', async () => {
    const proxy = await httpProxy();
    vi.stubEnv('HTTPS_PROXY', `127.0.0.1:${proxy.port}`);
    vi.stubEnv('NO_PROXY', 'example.test');
    expect(await nameOf(open({ kubeconfig: cluster.kubeconfig }))).toBe('admin');
    expect(proxy.asked).toEqual([]);
    expect(await nameOf(via(undefined))).toBe('admin');
    expect(proxy.asked).toEqual([named()]);
  });
});
