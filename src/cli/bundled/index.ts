import type { Runnable } from '../runnable.js';

type Load = () => Promise<{ readonly runnable: Runnable }>;

/** The controllers that ship with kubeloop, by the name that WHAT gives them. */
export const bundled: ReadonlyMap<string, Load> = new Map<string, Load>([
  // One line for each, so that each is loaded only when it is named.
  ['resource-group', () => import('./resource-group.js')],
  ['federation', () => import('./federation.js')],
  ['agent', () => import('./agent.js')],
  ['populator', () => import('./populator.js')],
  ['data-source-validator', () => import('./data-source-validator.js')],
  ['workspace-init', () => import('./workspace-init.js')],
  ['namespace-init', () => import('./namespace-init.js')],
]);
