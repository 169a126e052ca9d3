import { defineOperator, defineResource } from 'kubeloop';
import { definePopulator } from 'kubeloop/populator';

const names = { group: 'example.com', version: 'v1', kind: 'Hello', plural: 'hellos' };
export const Hello = defineResource({ ...names, scope: 'Namespaced' });

const hello = definePopulator({
  source: Hello,
  pod: ({ source, path, block }) => ({
    image: 'busybox',
    command: ['sh', '-c', 'printf "%s\\n" "$1" > "$0"', block ? path : `${path}/hello.txt`],
    args: [source.spec.text.replaceAll('$', () => '$$')], // A kubelet would expand $(NAME).
  }),
});

export default defineOperator({ name: 'hello', controllers: [hello], resources: [Hello] });
