import { deepFreeze, parseJson } from '../../objects/json.js';
import { timeOf } from './time.js';
import { Undecodable } from './wire.js';

/**
 * A message whose JSON form is not an object of its fields, such as a time or a quantity. `fields`
 * is written as in the tables.
 */
export interface CustomJsonForm {
  readonly fields: string;
  toJson(this: void, values: readonly unknown[]): unknown;
}

const schema = 'apiextensions.v1.JSONSchemaProps';
const noItems = Object.freeze([]);

const embeddedJson: CustomJsonForm = {
  fields: '1 raw? string',
  toJson([raw]) {
    try {
      return raw === undefined ? null : deepFreeze(parseJson(raw as string));
    } catch {
      throw new Undecodable('an embedded document is not JSON', true);
    }
  },
};

export const customJsonForms: Readonly<Record<string, CustomJsonForm>> = {
  Time: {
    fields: '1 seconds int, 2 nanos int',
    toJson: ([seconds]) => (seconds === undefined ? null : timeOf(seconds, 'Z')),
  },
  MicroTime: {
    fields: '1 seconds int, 2 nanos int',
    toJson([seconds, nanos = 0]) {
      const micros = String(Math.floor(Number(nanos) / 1000)).padStart(6, '0');
      return seconds === undefined ? null : timeOf(seconds, `.${micros}Z`);
    },
  },
  Quantity: { fields: '1 text string', toJson: ([text = '0']) => text },
  IntOrString: {
    fields: '1 isText bool, 2 number int, 3 text string',
    toJson: ([isText, number = 0, text = '']) => (isText ? text : number),
  },
  ExtraValue: { fields: '1 items []string', toJson: ([items = noItems]) => items },
  FieldsV1: embeddedJson,
  JSON: embeddedJson,
  RawExtension: embeddedJson,
  JSONSchemaPropsOrArray: {
    fields: `1 one ${schema}, 2 many []${schema}`,
    toJson: ([one = null, many]) => many ?? one,
  },
  JSONSchemaPropsOrBool: {
    fields: `1 allows bool, 2 schema ${schema}`,
    toJson: ([allows = false, one]) => one ?? allows,
  },
  JSONSchemaPropsOrStringArray: {
    fields: `1 schema ${schema}, 2 names []string`,
    toJson: ([one = null, names]) => names ?? one,
  },
};
