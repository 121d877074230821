import { started } from './jest-setup.ts';

export default async function teardown(): Promise<void> {
  await Promise.all(started.splice(0).map((service) => service.remove()));
}
