// Health checking and reflection.
import { readFileSync } from "node:fs";
import type { Server } from "@grpc/grpc-js";
import { ReflectionService } from "@grpc/reflection";
import { HealthImplementation } from "grpc-health-check";
import protobuf from "protobufjs/minimal.js";
import { CollectivesClient, JobsClient, NodeClient, SegmentsClient } from "../../proto/api.js";
import { packagePath } from "../../proto/versions.js";

/** The files of a FileDescriptorSet, which is one repeated field, still encoded. */
function filesOf(name: string): Uint8Array[] {
  const reader = protobuf.Reader.create(readFileSync(packagePath("dist", "proto", `${name}.binpb`)));
  const files: Uint8Array[] = [];
  while (reader.pos < reader.len) {
    reader.uint32();
    files.push(reader.bytes());
  }
  return files;
}

export function addStandardServices(server: Server): void {
  const services = ["", ...[NodeClient, CollectivesClient, SegmentsClient, JobsClient].map((each) => each.serviceName)];
  new HealthImplementation(Object.fromEntries(services.map((name) => [name, "SERVING"]))).addToServer(server);
  // Of a loaded package, reflection reads only these.
  const definition = { offramp: { fileDescriptorProtos: ["offramp", "health"].flatMap(filesOf) } };
  new ReflectionService(definition as unknown as ConstructorParameters<typeof ReflectionService>[0]).addToServer(
    server,
  );
}
