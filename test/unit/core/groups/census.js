// Loaded into an agent. On SIGUSR2 it logs how many objects of each kind outlive a full collection.
import { Session } from "node:inspector/promises";

/** Called on a list of all objects. The bundle exports no classes, so they are known by name. */
function countKinds(inspector) {
  const kinds = ["EngineGroup", "RankCall", "Membership", "Region", "Session"];
  const nameOf = (object) => Object.getOwnPropertyDescriptor(object, "constructor")?.value?.name;
  const prototypes = this.filter(
    (object) => kinds.includes(nameOf(object)) && !Object.prototype.isPrototypeOf.call(object, inspector),
  );
  const census = {};
  for (const prototype of prototypes) {
    const instances = this.filter((object) => Object.prototype.isPrototypeOf.call(prototype, object));
    census[nameOf(prototype)] = (census[nameOf(prototype)] ?? 0) + instances.length;
  }
  return census;
}

process.on("SIGUSR2", async () => {
  const session = (globalThis.censusSession = new Session());
  session.connect();
  const find = async (expression) => (await session.post("Runtime.evaluate", { expression })).result.objectId;
  const { objects } = await session.post("Runtime.queryObjects", { prototypeObjectId: await find("Object.prototype") });
  const { result } = await session.post("Runtime.callFunctionOn", {
    objectId: objects.objectId,
    functionDeclaration: String(countKinds),
    arguments: [{ objectId: await find("censusSession") }],
    returnByValue: true,
  });
  // This lets go of the objects.
  session.disconnect();
  console.log(JSON.stringify({ census: result.value }));
});
