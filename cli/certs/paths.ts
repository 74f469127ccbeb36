import { join } from "node:path";
import type { Credentials } from "./authority.js";

/** The files of a bundle in `folder`. */
export const credentialPaths = (folder: string, holder: "agent" | "user"): Credentials => ({
  ca: join(folder, "ca.pem"),
  cert: join(folder, `${holder}.pem`),
  key: join(folder, `${holder}.key`),
});
