export default {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['@swc/jest', { jsc: { parser: { syntax: 'typescript' }, target: 'es2023' } }] },
  globalSetup: '<rootDir>/test/services/jest-setup.ts',
  globalTeardown: '<rootDir>/test/services/jest-teardown.ts',
  maxWorkers: 2,
  // Only a hang should reach this: tests wait for conditions, on machines of any speed.
  testTimeout: 180_000,
};
