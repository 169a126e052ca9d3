import { BlockList, isIP } from 'node:net';
import { KubeloopError } from '../../support/errors.js';
import { addressOf, type Address } from './address.js';

const loopback = ['127.0.0.0/8', '::1'];

export function parseProxyUrl(text: string): URL | undefined {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  return url?.hostname && /^(https?|socks5h?):$/.test(url.protocol) ? url : undefined;
}

/** The proxy on the way to a server, by the rules that Go programs follow. */
export function proxyFor(
  server: URL,
  proxyUrl: string | undefined,
  env: NodeJS.ProcessEnv,
): URL | undefined {
  if (proxyUrl) return parseProxyUrl(proxyUrl) ?? refuse('the proxy URL');

  const variable = (name: string): string => (env[name] || env[name.toLowerCase()] || '').trim();
  const name = server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const value = variable(name);
  const address = addressOf(server);
  if (!value || address.host === 'localhost') return undefined;
  const exceptions = [...loopback, ...variable('NO_PROXY').toLowerCase().split(',')];
  if (exceptions.some((entry) => covers(entry.trim(), address))) return undefined;
  return parseProxyUrl(value.includes('://') ? value : `http://${value}`) ?? refuse(name);
}

// The value is not quoted: it may hold a password.
function refuse(what: string): never {
  throw new KubeloopError(
    `${what} is not an http, https or socks5 URL; write it as http://host:port`,
  );
}

function covers(entry: string, { host, port }: Address): boolean {
  if (entry === '*') return true;
  const range = /^(.+)\/(\d+)$/.exec(entry);
  if (range) return inRange(host, range[1]!, Number(range[2]));

  const withPort = /^\[(.+)\](?::(\d+))?$/.exec(entry) ?? /^([^:]+):(\d+)$/.exec(entry);
  if (withPort?.[2] && Number(withPort[2]) !== port) return false;
  const name = withPort?.[1] ?? entry;
  if (isIP(name)) return inRange(host, name);
  if (!name || isIP(host)) return false;
  const domain = name.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : `.${host}`.endsWith(`.${domain}`);
}

function inRange(host: string, network: string, bits?: number): boolean {
  const family = (address: string) => (isIP(address) === 6 ? 'ipv6' : 'ipv4');
  const width = isIP(network) === 6 ? 128 : 32;
  if (!isIP(host) || !isIP(network) || (bits ?? width) > width) return false;
  const list = new BlockList();
  list.addSubnet(network, bits ?? width, family(network));
  return list.check(host, family(host));
}
