// The messages and services that only agents use.
export * from "../../proto/gen/offramp/internal/v1/access.js";
export * from "../../proto/gen/offramp/internal/v1/cluster.js";
export * from "../../proto/gen/offramp/internal/v1/direct.js";
export * from "../../proto/gen/offramp/internal/v1/enroll.js";
export * from "../../proto/gen/offramp/internal/v1/frames.js";
export * from "../../proto/gen/offramp/internal/v1/pairing.js";
export * from "../../proto/gen/offramp/internal/v1/selftest.js";
export * from "../../proto/gen/offramp/internal/v1/stripes.js";
export * from "../../proto/gen/offramp/internal/v1/pool_frames.js";
export * from "../../proto/gen/offramp/internal/v1/table.js";
export * from "../../proto/gen/offramp/internal/v1/tree.js";
