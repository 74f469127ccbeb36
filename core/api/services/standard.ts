// Health checking and reflection. Their libraries load on first use, because they would slow the agent's start.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import type { MethodDefinition, Server, UntypedHandleCall } from "@grpc/grpc-js";
import type * as Reflection from "@grpc/reflection";
import type * as Health from "grpc-health-check";
import protobuf from "protobufjs/minimal.js";
import { CollectivesClient, JobsClient, NodeClient, SegmentsClient } from "../../../common/api.js";
import { packagePath } from "../../../common/versions.js";

const require = createRequire(import.meta.url);

const HEALTH_METHODS = {
  "/grpc.health.v1.Health/Check": "unary",
  "/grpc.health.v1.Health/List": "unary",
  "/grpc.health.v1.Health/Watch": "serverStream",
};
const REFLECTION_METHODS = {
  "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo": "bidi",
  "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": "bidi",
};

type Registry = Pick<Server, "addService">;
type Method = MethodDefinition<unknown, unknown> & { handle: UntypedHandleCall };

export function addStandardServices(server: Server): void {
  addOnDemand(server, HEALTH_METHODS, health);
  // Read the descriptors now. After an upgrade, the files on disk describe an API that this process does not serve.
  const files = ["offramp", "health"].flatMap(filesOf);
  addOnDemand(server, REFLECTION_METHODS, () => reflection(files));
}

/** Reports SERVING for as long as the agent runs. Node.GetStatus says whether the agent is paired. */
function health(): Health.HealthImplementation {
  const { HealthImplementation } = require("grpc-health-check") as typeof Health;
  const services = ["", ...[NodeClient, CollectivesClient, SegmentsClient, JobsClient].map((each) => each.serviceName)];
  return new HealthImplementation(Object.fromEntries(services.map((name) => [name, "SERVING"])));
}

function reflection(fileDescriptorProtos: Uint8Array[]): Reflection.ReflectionService {
  const { ReflectionService } = require("@grpc/reflection") as typeof Reflection;
  // Reflection reads only this field of a package definition.
  const definition = { offramp: { fileDescriptorProtos } };
  return new ReflectionService(definition as unknown as ConstructorParameters<typeof ReflectionService>[0]);
}

/** Splits a FileDescriptorSet into its files without decoding them. The set has one repeated field. */
function filesOf(name: string): Uint8Array[] {
  const reader = protobuf.Reader.create(readFileSync(packagePath("dist/proto", `${name}.binpb`)));
  const files: Uint8Array[] = [];
  while (reader.pos < reader.len) {
    reader.uint32();
    files.push(reader.bytes());
  }
  return files;
}

function addOnDemand(
  server: Server,
  kinds: Record<string, string>,
  load: () => { addToServer(to: Registry): void },
): void {
  const methods = new Map<string, Method>();
  const addService: Registry["addService"] = (service, handlers) => {
    for (const [name, method] of Object.entries(service))
      methods.set(method.path, { ...method, handle: handlers[name] ?? handlers[method.originalName!]! });
  };
  const method = (path: string): Method => {
    if (methods.size === 0) load().addToServer({ addService });
    return methods.get(path)!;
  };
  for (const [path, kind] of Object.entries(kinds)) {
    server.register(
      path,
      (...call: unknown[]) => void Reflect.apply(method(path).handle, undefined, call),
      (response) => method(path).responseSerialize(response),
      (bytes) => method(path).requestDeserialize(bytes),
      kind,
    );
  }
}
