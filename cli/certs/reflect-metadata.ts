// @peculiar/x509 refuses to load without these three functions, which its dependency injection calls.
const tables = new WeakMap<object, Map<unknown, unknown>>();
const getMetadata = (key: unknown, target: object): unknown => tables.get(target)?.get(key);
const defineMetadata = (key: unknown, value: unknown, target: object): void => {
  tables.set(target, (tables.get(target) ?? new Map<unknown, unknown>()).set(key, value));
};

if (!("getMetadata" in Reflect)) Object.assign(Reflect, { getMetadata, getOwnMetadata: getMetadata, defineMetadata });

export {};
