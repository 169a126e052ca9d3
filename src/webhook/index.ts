export {
  defineConversionWebhook,
  defineMutatingWebhook,
  defineValidatingWebhook,
} from './define.js';
export type {
  AdmissionContext,
  AdmissionOptions,
  ConversionWebhookOptions,
  Converted,
  Incoming,
  MutatingWebhookOptions,
  Operation,
  Spoke,
  UserInfo,
  ValidatingWebhookOptions,
  WebhookContext,
} from './types.js';
export type { Webhook } from '../runtime/operator.js';
